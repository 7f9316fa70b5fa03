import dataclasses
import random

from mnist_sweep.store.record import TrialRecord
from mnist_sweep.sweeper.schedulers.replication import ReplicationScheduler
from tests.specs import create_noise_dataset, create_spec

SPECS = [create_spec(create_noise_dataset(), lr=lr) for lr in (0.1, 0.2)]
FIRST_ID, SECOND_ID = (spec.setting_id for spec in SPECS)


def plan_three_rounds(settings):
    """Both settings get 2 seeds, and then only the first gets more, up to 6."""
    return {FIRST_ID: min(len(settings[FIRST_ID]) + 2, 6), SECOND_ID: 2}


def run_rounds(plan_seed_counts, status="complete", order_seed=0):
    """Answer each round's requests in random order. Return each round's (lr, seed) pairs."""
    scheduler = ReplicationScheduler(SPECS, "confirm", range(1000, 1020), plan_seed_counts, [])
    rounds = []
    while requests := list(iter(lambda: scheduler.next_request(True), None)):
        assert not scheduler.is_done()
        rounds.append(sorted((request.spec.lr, request.spec.seed) for request in requests))
        for request in random.Random(order_seed).sample(requests, len(requests)):
            record = TrialRecord.create_pending(request.spec, 0, request.phase)
            scheduler.handle_result(dataclasses.replace(record, status=status))
    assert scheduler.is_done()
    return rounds


def test_each_round_adds_the_seeds_that_the_rule_asks_for():
    assert run_rounds(plan_three_rounds) == [
        [(0.1, 1000), (0.1, 1001), (0.2, 1000), (0.2, 1001)],
        [(0.1, 1002), (0.1, 1003)],
        [(0.1, 1004), (0.1, 1005)],
    ]


def test_the_rule_sees_the_trials_by_seed_whatever_their_order_of_arrival():
    seen_seeds = []

    def record_seeds(settings):
        seen_seeds.append([record.config["seed"] for record in settings[FIRST_ID]])
        return plan_three_rounds(settings)

    for order_seed in range(3):
        run_rounds(record_seeds, order_seed=order_seed)
    assert all(seeds == sorted(seeds) for seeds in seen_seeds) and len(seen_seeds) == 12


def test_no_decision_is_made_without_a_failed_trial():
    assert len(run_rounds(plan_three_rounds, status="failed")) == 1
