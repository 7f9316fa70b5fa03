import dataclasses

import numpy as np
import pytest
import torch

from mnist_sweep.models.initial import create_initial_weights
from mnist_sweep.spec.state import TrainingState
from mnist_sweep.spec.training import AffineSpec, FlipCropSpec
from mnist_sweep.train.augment import draw_augmentation
from mnist_sweep.train.engines.torch_augment import augment_images
from mnist_sweep.train.loop import train_and_evaluate
from tests.specs import create_noise_dataset, create_spec, sgd


def augment_copies(image, augmentation, count):
    spec = dataclasses.replace(
        create_spec(create_noise_dataset(tuple(image.shape))), augmentation=augmentation
    )
    parameters = torch.tensor(draw_augmentation(spec, 0, count))
    return augment_images(image.expand(count, *image.shape), augmentation, parameters)


def transform_point(**limits):
    """Return 500 transformed (x, y) of a point 6 pixels right of a 21 x 41 image's centre."""
    image = torch.zeros(1, 21, 41)
    image[0, 10, 26] = 1
    affine = AffineSpec(**{"degrees": 0, "translate": 0, "scale": 0} | limits)
    weights = augment_copies(image, affine, 500)[:, 0]
    weights /= weights.sum((1, 2), keepdim=True)
    return weights.sum(1) @ torch.arange(-20.0, 21), weights.sum(2) @ torch.arange(-10.0, 11)


def get_range(values):
    return values.min().item(), values.max().item()


def test_degrees_bounds_the_rotation_and_preserves_distances_in_a_wide_image():
    x, y = transform_point(degrees=30)
    assert get_range(y.atan2(x).rad2deg()) == pytest.approx((-30, 30), abs=1)
    assert get_range(x.hypot(y)) == pytest.approx((6, 6), abs=0.1)


def test_translate_bounds_the_shift_as_a_fraction_of_each_side():
    x, y = transform_point(translate=0.2)
    assert get_range(x - 6) == pytest.approx((-8.2, 8.2), abs=0.2)
    assert get_range(y) == pytest.approx((-4.2, 4.2), abs=0.2)


def test_scale_bounds_the_zoom():
    assert get_range(transform_point(scale=0.25)[0]) == pytest.approx((4.5, 7.5), abs=0.2)


def test_flip_crop_gives_every_window_of_the_padded_and_the_flipped_image():
    image = np.arange(1, 61, dtype=np.float32).reshape(3, 4, 5)
    padded = np.pad(image, [(0, 0), (1, 1), (1, 1)])
    expected = {
        source[:, top : top + 4, left : left + 5].tobytes()
        for source in (padded, padded[..., ::-1])
        for top, left in np.ndindex(3, 3)
    }
    windows = augment_copies(torch.tensor(image), FlipCropSpec(padding=1), 300)
    assert {window.numpy().tobytes() for window in windows} == expected


@pytest.mark.parametrize(
    "augmentation", [AffineSpec(degrees=20, translate=0.2, scale=0.2), FlipCropSpec(padding=2)]
)
def test_augmentation_depends_on_seed_and_epoch_and_applies_to_training_only(augmentation):
    plain = create_spec(
        create_noise_dataset(), engine="torch", optimizer=sgd(lr=1e-20), track_test=True
    )
    initial_state = TrainingState(create_initial_weights(plain))

    def compute_losses(split, **changes):
        _, state = train_and_evaluate(
            dataclasses.replace(plain, **changes), create_noise_dataset(), initial_state
        )
        return [row[f"{split}_loss"] for row in state.history]

    losses = compute_losses("train", augmentation=augmentation)
    assert losses == compute_losses("train", augmentation=augmentation)
    losses += compute_losses("train", augmentation=augmentation, seed=1)
    losses += compute_losses("train")[:1]
    assert np.diff(sorted(losses)).min() > 1e-5  # more than the order of summation explains
    for split in "val", "test":
        assert compute_losses(split, augmentation=augmentation) == compute_losses(split)
