import math
import statistics

import pytest

from mnist_sweep.messages import UserError
from mnist_sweep.store.search import Candidate
from mnist_sweep.sweeper.schedulers.samplers import create_pruner, create_sampler
from mnist_sweep.sweeper.schedulers.study_adapter import StudyAdapter

SPACE = "lr=tag(log,interval(1e-4,1)) optimizer=sgd optimizer.momentum=interval(0,0.99)"
BUDGET, EPOCHS = 40, 5


def compute_regret(params):
    return (math.log10(params["lr"] / 0.002) / 4) ** 2 + (params["optimizer.momentum"] - 0.8) ** 2


def run_study(config, seed_offset):
    """Return the regret of each candidate of a search under the default pruner."""
    study, tried = StudyAdapter(config, {}, BUDGET, seed_offset), []
    for number in range(BUDGET):
        suggestion = study.suggest_point(lambda params: params not in tried)
        tried.append(suggestion.params)
        candidate = Candidate(number, "", suggestion.params, [], "complete")
        for epoch in range(1, EPOCHS + 1):
            candidate.curve.append(1 - compute_regret(suggestion.params) / 2 - 0.05 / epoch)
            if study.report_epoch(suggestion, epoch, candidate.curve[-1]) and epoch < EPOCHS:
                candidate.status = "pruned"
                break
        else:
            candidate.values = candidate.curve[-1:]
        study.report_result(suggestion, candidate)
    return list(map(compute_regret, tried))


@pytest.mark.parametrize(
    ("sampler", "seed_count"),
    [
        *[(name, 5) for name in ("tpe", "cmaes", "nsgaii", "nsgaiii")],
        pytest.param("gp", 2, marks=pytest.mark.integration),
    ],
)
def test_each_adaptive_sampler_beats_random_search_under_the_default_pruner(
    resolve_command, sampler, seed_count
):
    def measure_late_regret(name):
        config = resolve_command(f"{SPACE} hydra/sweeper/sampler={name}")
        studies = (run_study(config, seed_offset) for seed_offset in range(seed_count))
        return statistics.median(regret for study in studies for regret in study[BUDGET // 2 :])

    assert measure_late_regret(sampler) < measure_late_regret("random") / 3


def test_samplers_are_seeded_by_default(resolve_command):
    random_search = f"{SPACE} hydra/sweeper/sampler=random"
    first, second = (run_study(resolve_command(random_search), 0) for _ in range(2))
    reseeded = run_study(resolve_command(f"{random_search} hydra.sweeper.sampler.seed=7"), 0)
    assert first == second and not set(first) & set(reseeded)


@pytest.mark.parametrize(("override", "expected"), [("", 5), (".population_size=50", 50)])
def test_a_genetic_population_follows_the_budget_unless_it_is_set(
    resolve_command, override, expected
):
    overrides = f"hydra.sweeper.sampler{override}" if override else ""
    config = resolve_command(f"{SPACE} hydra/sweeper/sampler=nsgaii {overrides}")
    assert create_sampler(config.options.sampler, BUDGET).population_size == expected


@pytest.mark.parametrize("target", ["os.mkdir", "optuna.samplers._grid.np.save"])
def test_a_stored_config_cannot_name_other_code(target, tmp_path):
    nested = {"_target_": target, "path": str(tmp_path / "proof")}
    for config in nested, {"_target_": "optuna.pruners.PatientPruner", "wrapped_pruner": nested}:
        with pytest.raises(UserError, match=r"hydra\.sweeper\.pruner: .* not one of Optuna's"):
            create_pruner(config)
    assert not list(tmp_path.iterdir())
