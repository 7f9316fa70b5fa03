import pytest

from mnist_sweep.sweeper.runtime.failure_policy import FailurePolicy
from tests.sweeper.scripted import ScriptedPool, run_scripted


def fail_if(condition):
    return ScriptedPool(score=lambda spec, epoch: 0.5 / (not condition(spec)))


@pytest.mark.parametrize(
    ("rate", "statuses", "should_abort"),
    [
        (None, ["failed"] * 5, False),
        (None, ["failed"] * 6, True),
        (None, ["pending", *["failed"] * 50], False),
        (0, ["complete", "diverged", "pruned"], False),
        (0, ["complete", "failed"], True),
        (0.5, ["complete", "failed"], False),
        (0.5, ["complete", "pending", "failed", "failed"], True),
    ],
)
def test_when_a_sweep_is_aborted(rate, statuses, should_abort):
    policy = FailurePolicy(rate)
    for status in statuses:
        policy.record_status(status)
    assert bool(policy.get_abort_reason()) == should_abort


def test_max_failure_rate_stops_the_driver_and_leaves_the_rest_pending(
    resolve_command, tmp_path, capsys
):
    config = resolve_command("seed=range(20) hydra.sweeper.max_failure_rate=0.25")
    succeeded, records = run_scripted(config, tmp_path, fail_if(lambda spec: spec.seed in (3, 4)))
    assert not succeeded and "2 of 5 trials have failed" in capsys.readouterr().err
    assert [record.status for record in records].count("pending") == 15


def test_one_broken_model_does_not_abort_the_sweep(resolve_command, tmp_path):
    config = resolve_command("model.width=64,8 seed=range(10)")
    _, records = run_scripted(config, tmp_path, fail_if(lambda spec: spec.model.width == 64))
    assert [record.status for record in records] == ["failed"] * 10 + ["complete"] * 10
