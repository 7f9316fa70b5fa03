"""A trained network's inputs: image files, or the test images of its data set."""

import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from mnist_sweep.data.dataset import Array
from mnist_sweep.data.image_files import ImageSource, convert_to_array, open_image
from mnist_sweep.data.load import load_trial_data
from mnist_sweep.messages import UserError, format_count, print_notice
from mnist_sweep.spec.trial import TrialSpec

MNIST_KINDS = ("auto", "mnist", "mnist_5k")
MIN_PHOTO_SIZE = 1400  # of the shorter side, in pixels, when searching for a digit
DARK_MEAN = 0.35  # a mean pixel value, from 0 to 1, below which the background is dark


class BlankImageError(UserError):
    def __init__(self, name: object) -> None:
        super().__init__(f"{name}: looks blank; no digit was found in it")


@dataclass(frozen=True)
class ModelInput:
    name: str
    image: Array  # uint8 (channel, y, x), in the network's shape
    file: Path | None = None
    label: int | None = None


def read_image(spec: TrialSpec, source: ImageSource) -> Array:
    """Return an image file as the trial's network needs it."""
    min_size = MIN_PHOTO_SIZE if spec.dataset.kind in MNIST_KINDS else None
    return preprocess_image(spec, open_image(source, min_size, spec.info.white_level), source)


def preprocess_image(spec: TrialSpec, image: Image.Image, name: object) -> Array:
    """Convert an 8-bit image to the network's shape. `name` is for `BlankImageError`."""
    if spec.dataset.kind not in MNIST_KINDS:
        return convert_to_array(image, spec.info.shape)
    from mnist_sweep.infer.handwriting.preprocess import preprocess_digit  # imports SciPy

    digit = preprocess_digit(image)
    if digit is None:
        raise BlankImageError(name)
    return digit[np.newaxis]


def report_inverted_images(spec: TrialSpec, images: Array) -> None:
    """Print a notice if half of `images` have the opposite polarity to the training images."""
    training_mean = float(np.mean(spec.info.mean))
    means = images.mean(axis=(1, 2, 3)) / 255
    if training_mean < DARK_MEAN:
        count, actual, expected = np.sum(means > 1 - DARK_MEAN), "light", "dark"
    elif training_mean > 1 - DARK_MEAN:
        count, actual, expected = np.sum(means < DARK_MEAN), "dark", "light"
    else:
        return
    if 2 * count >= len(images):
        print_notice(
            f"The background is {actual} in {format_count(int(count), 'image')}, but {expected} in "
            f"{spec.info.name}. Images are only resized, so invert and crop them to match."
        )


def load_test_image(spec: TrialSpec, index: int | None) -> ModelInput:
    """Return the test image at `index`, or a random one; without a test set, a validation image."""
    info = spec.info
    split_name, count = ("test", info.test_count) if info.test_count else ("val", info.val_count)
    description = "test image" if info.test_count else "validation image"
    if not count:
        raise UserError(f"{info.name} has no test images; name an image file")
    index = random.randrange(count) if index is None else index
    if not 0 <= index < count:
        raise UserError(f"--index {index}: {info.name} has {description}s from 0 to {count - 1}")
    try:
        data = load_trial_data(spec.dataset, info.fingerprint)
    except UserError as error:
        raise UserError(f"name an image file, since no {description} loads: {error}") from None
    data_index = getattr(data.split(spec.split_spec), split_name)[index]
    label = int(data.labels[data_index])
    return ModelInput(f"{description} {index}", data.images[data_index], label=label)
