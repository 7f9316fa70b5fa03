import numpy as np
import pytest

from mnist_sweep.train.custom_schedule import CustomSchedule
from mnist_sweep.train.schedule import compute_learning_rates, shuffle_indices
from tests.custom.references import define, refer_to
from tests.specs import create_noise_dataset, create_spec, mlp, sgd
from tests.train.reference import assert_resumes_exactly

INDICES = np.arange(100, 172)
EXPONENTIAL = refer_to("torch.optim.lr_scheduler.ExponentialLR", gamma=0.5)
PLATEAU = refer_to("torch.optim.lr_scheduler.ReduceLROnPlateau", factor=0.5, patience=0)
LINEAR_DECAY = """
def decay(optimizer, total_steps):
    return torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / total_steps)
"""


def test_each_seed_and_epoch_has_a_different_permutation():
    specs = [create_spec(create_noise_dataset(), seed=seed) for seed in (0, 1)]
    orders = [shuffle_indices(spec, INDICES, epoch) for spec in specs for epoch in (1, 2)]
    assert all(sorted(order) == list(INDICES) for order in orders)
    assert len(set(map(tuple, orders))) == 4


def test_settings_with_one_seed_share_their_permutation():
    first, second = (
        create_spec(create_noise_dataset()),
        create_spec(create_noise_dataset(), model=mlp(3), optimizer=sgd(), batch_size=5),
    )
    assert list(shuffle_indices(first, INDICES, 1)) == list(shuffle_indices(second, INDICES, 1))


def test_drop_last_omits_the_short_batch():
    spec = create_spec(create_noise_dataset(), drop_last=True)
    assert (len(shuffle_indices(spec, INDICES, 1)), len(compute_learning_rates(spec, 1))) == (64, 4)


@pytest.mark.parametrize("batch_size", [72, 36, 24])
@pytest.mark.parametrize("warmup", [0.01, 0.5, 0.99])
def test_one_cycle_stays_between_zero_and_lr_with_very_few_steps(batch_size, warmup):
    schedule = {"kind": "one_cycle", "warmup": warmup}
    spec = create_spec(
        create_noise_dataset(), lr=1, epochs=1, batch_size=batch_size, lr_schedule=schedule
    )
    assert all(0 < learning_rate <= 1 for learning_rate in compute_learning_rates(spec, 1))


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (EXPONENTIAL, [6, 6, 3, 3, 1.5, 1.5]),
        (EXPONENTIAL | {"interval": "step"}, [6, 3, 1.5, 0.75, 0.375, 0.1875]),
        (define("decay", LINEAR_DECAY), [6, 5, 4, 3, 2, 1]),
        (PLATEAU, [6, 6, 6, 6, 3, 3]),
    ],
    ids=["per epoch", "per step", "total_steps implies per step", "plateau"],
)
def test_custom_schedule_gives_the_schedulers_learning_rates(schedule, expected):
    spec = create_spec(create_noise_dataset(), lr=6, epochs=3, batch_size=36, lr_schedule=schedule)
    custom_schedule = CustomSchedule(spec, spec.lr_schedule)
    history = [{"val_loss": 1.0}, {"val_loss": 2.0}]
    epochs = [custom_schedule.compute_learning_rates(history[:count]) for count in range(3)]
    assert np.concatenate(epochs) == pytest.approx(expected)


def test_plateau_schedule_resumes_exactly():
    spec = create_spec(
        create_noise_dataset(), engine="torch", lr=0.1, epochs=4, lr_schedule=PLATEAU
    )
    _, state = assert_resumes_exactly(spec)
    assert state.history[-1]["lr"] < 0.1
