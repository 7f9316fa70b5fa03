import shlex
from pathlib import Path

import pytest

from mnist_sweep.store.sweep_store import SweepStore
from mnist_sweep.sweeper.plan.retraining import build_trial_template, format_retraining_command
from mnist_sweep.sweeper.plan.search_space import SearchSpace
from mnist_sweep.sweeper.plan.templates import Templates

ARRAYS_SWEEP = Path(__file__).parents[2] / "store/format_1_options/multirun/arrays"


@pytest.mark.parametrize(
    "command",
    [
        "optimizer=adam,sgd learning_rate=low,high model.hidden=[3,2] name=x seed=4",
        "experiment=deep_vs_wide dataset=mnist_5k seed=4",
        "model.width=2,3 folds=2 seed=4",
    ],
)
def test_the_printed_overrides_give_only_the_trials_setting(resolve_command, command):
    sweep_config = resolve_command(command)
    spec = sweep_config.build_specs()[-1]
    printed = format_retraining_command(sweep_config, Path("x"), spec, [4])
    specs = resolve_command(printed.removeprefix("python -m mnist_sweep -m ")).build_specs()
    assert specs[-1].id == spec.id and len(specs) == (spec.folds or 1)


def test_a_sweep_with_its_own_config_files_is_retrained_from_its_directory(
    resolve_command, write_configs
):
    flag = write_configs({"optimizer/slow": "defaults: [sgd, _self_]\nlr: 0.0002\n"})
    sweep_config = resolve_command(f"{flag} optimizer=slow")
    (spec,) = sweep_config.build_specs()
    printed = format_retraining_command(sweep_config, Path("my sweep"), spec, [0, 1])
    assert shlex.split(printed)[3:] == ["retrain", "my sweep", "--trial", spec.id, "seed=0,1"]


def test_the_template_of_a_stored_trial_gives_its_id():
    records = SweepStore(ARRAYS_SWEEP).load_records()
    assert any(record.spec.code_references for record in records)
    for record in records:
        templates = Templates([], {"": build_trial_template(record.spec)}, {}, [])
        spec = SearchSpace({}, [], [{}], templates).build_spec({})
        assert spec.bind_sources(record.spec.custom_sources).bind_data(record.data).id == record.id
