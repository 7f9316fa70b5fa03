import json
from wsgiref.util import setup_testing_defaults

import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState

from mnist_sweep.analysis.results import Results
from mnist_sweep.store.manifest import RunRecord
from mnist_sweep.store.sweep_store import SweepStore
from mnist_sweep.sweeper.plan.options import ExecutorConfig
from mnist_sweep.sweeper.runtime.study_export import export_studies
from mnist_sweep.sweeper.runtime.study_inserts import insert_trials
from tests.sweeper.scripted import run_scripted


@pytest.fixture
def export(resolve_command, tmp_path):
    """`export(command)` runs a scripted sweep, and exports it as the study `mine`."""

    def run(command, storage=None):
        config = resolve_command(command)
        run_scripted(config, tmp_path / "sweep")
        store = SweepStore(tmp_path / "sweep")
        store.add_run(RunRecord(command, config.swept_keys, [], "val_acc", {}, {}, None))
        executor = ExecutorConfig(storage=storage, study_name="mine")
        assert export_studies(store, Results([store]), executor)
        return storage or f"sqlite:///{store.study_file}"

    return run


def load_studies(storage):
    names = optuna.get_all_study_names(storage)
    return {name: optuna.load_study(study_name=name, storage=storage) for name in names}


@pytest.mark.parametrize("is_external", [True, False])
def test_a_users_trials_and_attributes_outlast_every_rerun(export, tmp_path, is_external):
    url = f"sqlite:///{tmp_path}/shared.db" if is_external else None
    storage = export("lr=0.01,0.02", url)
    study = load_studies(storage)["mine"]
    study.add_trials([optuna.trial.create_trial(value=0.5)] * 5)
    study.set_user_attr("note", "mine")
    optuna.create_study(study_name="unrelated", storage=storage)

    export("lr=0.01,0.015,0.02", url)
    assert len(load_studies(storage)["mine"].trials) == 8

    export("lr=0.01,0.5", url)  # a wider range, which the study cannot take
    studies = load_studies(storage)
    counts = {name: len(study.trials) for name, study in studies.items()}
    assert counts == {"mine": 8, "unrelated": 0, "mine/copy-2": 4}
    assert studies["mine"].user_attrs["note"] == "mine"


def test_bulk_inserts_give_the_trials_that_optuna_would_store(tmp_path):
    distributions = {"lr": FloatDistribution(1e-4, 1), "model": CategoricalDistribution(["a", "b"])}
    fields = {"params": {"lr": 0.1, "model": "b"}, "distributions": distributions}
    trials = [
        optuna.trial.create_trial(values=[0.9, 5], user_attrs={"trials": ["0a"]}, **fields),
        optuna.trial.create_trial(state=TrialState.PRUNED, intermediate_values={1: 0.2}, **fields),
    ]
    storage = optuna.storages.RDBStorage(f"sqlite:///{tmp_path}/study.db")
    ours, theirs = (
        optuna.create_study(storage=storage, study_name=name, directions=["maximize", "minimize"])
        for name in ("ours", "theirs")
    )
    for _ in range(2):
        theirs.add_trials(trials)
        insert_trials(storage, "ours", trials)
    actual, expected = (
        [vars(trial) | {"_trial_id": 0} for trial in study.trials] for study in (ours, theirs)
    )
    assert actual == expected and len(actual) == 4


def test_an_outdated_study_without_additions_is_replaced(export):
    export("lr=0.01,0.02")
    studies = load_studies(export("lr=0.01,0.5"))
    assert {name: len(study.trials) for name, study in studies.items()} == {"mine": 3}


def test_the_dashboard_shows_parameters_curves_and_pruned_trials(export):
    from optuna_dashboard import wsgi

    dashboard = wsgi(export("experiment=tuned_optimizers hydra.sweeper.n_trials=12"))

    def get_json(path):
        request = {"PATH_INFO": path}
        setup_testing_defaults(request)
        return json.loads(b"".join(dashboard(request, lambda *_: None)))

    summaries = get_json("/api/studies")["study_summaries"]
    studies = [get_json(f"/api/studies/{summary['study_id']}") for summary in summaries]
    trials = [trial for study in studies for trial in study["trials"]]
    assert len(trials) == 12 and {trial["state"] for trial in trials} == {"Complete", "Pruned"}
    assert all("lr" in [param["name"] for param in trial["params"]] for trial in trials)
    assert any(len(trial["intermediate_values"]) == 5 for trial in trials)
