import re

import numpy as np
import pytest

from mnist_sweep.data.load import load_dataset
from mnist_sweep.messages import UserError
from mnist_sweep.spec.dataset import NpzSpec
from tests.data.writers import load_path

GRAY = np.random.default_rng(0).integers(0, 256, (6, 5, 5), np.uint8)
COLOR = np.random.default_rng(0).integers(0, 256, (6, 5, 4, 3), np.uint8)
LABELS = np.array([2, 0, 1, 1, 0, 2])


@pytest.fixture
def load_arrays(tmp_path):
    def load(**changes):
        arrays = {"x_train": GRAY, "y_train": LABELS} | changes
        np.savez(tmp_path / "mine.npz", **{key: x for key, x in arrays.items() if x is not None})
        return load_dataset(NpzSpec(path=str(tmp_path / "mine.npz")))

    return load


@pytest.mark.parametrize(
    "images",
    [
        *(GRAY, GRAY[..., None], GRAY[:, None], GRAY.reshape(6, 25), np.asfortranarray(GRAY)),
        *(GRAY.astype(int), GRAY.astype(">u2"), GRAY.astype(float), GRAY / 255),
        *((GRAY / 255).astype(np.float16), GRAY / 255 * 1.000001 - 1e-7, GRAY * np.uint16(257)),
    ],
)
def test_grayscale_images_are_equal_in_any_layout_and_dtype(load_arrays, images):
    np.testing.assert_array_equal(load_arrays(x_train=images).images, GRAY[:, None], strict=True)


@pytest.mark.parametrize("images", [COLOR, COLOR.transpose(0, 3, 1, 2) / 255])
def test_the_channel_axis_may_be_first_or_last(load_arrays, images):
    np.testing.assert_array_equal(load_arrays(x_train=images).images[:, 2], COLOR[..., 2])


def test_boolean_images_reach_full_brightness(load_arrays):
    np.testing.assert_array_equal(load_arrays(x_train=GRAY > 99).images[:, 0], (GRAY > 99) * 255)


def test_16_bit_splits_share_one_scale(load_arrays):
    data = load_arrays(x_train=np.full(GRAY.shape, 4095), x_test=GRAY * 0 + 161, y_test=LABELS)
    assert (data.white_level, data.images[0].max(), data.images[-1].max()) == (4095, 255, 10)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (LABELS + 1, ("1", "2", "3")),
        (LABELS * 6.0 - 2, ("-2", "4", "10")),
        (LABELS[:, None].astype(np.uint8), ("0", "1", "2")),
        (np.eye(3)[LABELS], ("0", "1", "2")),
        (np.array(["ant", "bee", "chèvre"])[LABELS], ("ant", "bee", "chèvre")),
        (np.array([b"c1", b"c10", b"c2"])[LABELS], ("c1", "c10", "c2")),
    ],
)
def test_labels_are_numbered_from_zero_and_keep_their_names(load_arrays, labels, classes):
    data = load_arrays(y_train=labels)
    assert (data.labels.tolist(), data.classes, data.test_count) == (LABELS.tolist(), classes, 0)


@pytest.mark.parametrize(
    "keys",
    [
        "x_train Y_train X_valid y_valid x_test y_test",
        "train_images train_labels val_images val_labels test_images test_labels",
    ],
)
def test_splits_are_found_under_the_usual_keys(keys, tmp_path):
    arrays = [x[start:stop] for start, stop in [(0, 3), (3, 5), (5, 6)] for x in (GRAY, LABELS)]
    np.savez(tmp_path / "mine.npz", **dict(zip(keys.split(), arrays, strict=True)))
    data = load_path(tmp_path / "mine.npz")
    assert (data.labels.tolist(), data.supplied_val_count, data.test_count) == ([*LABELS], 2, 1)
    assert load_path(tmp_path / "mine.npz", merge_validation=True).supplied_val_count == 0


@pytest.mark.parametrize("keys", [("images", "labels"), ("X", "y"), ("arr_0", "arr_1")])
def test_a_single_pair_is_the_training_split(keys, tmp_path):
    np.savez(tmp_path / "mine.npz", **dict(zip(keys, (GRAY, LABELS), strict=True)))
    assert load_path(tmp_path / "mine.npz").labels.tolist() == LABELS.tolist()


def test_unused_and_unlabeled_arrays_are_reported(load_arrays, capsys):
    assert load_arrays(weights=LABELS, x_test=GRAY).test_count == 0
    assert re.search(r"weights left out.*\(x_test\) has no labels", capsys.readouterr().err, re.S)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x_train": None, "pixels": GRAY}, "has the keys y_train, pixels; expected x_train"),
        ({"y_train": None}, "has no labels"),
        ({"y_test": LABELS}, "has y_test, but no images"),
        ({"x_train": GRAY[:5]}, "has 5 images but 6 labels"),
        ({"x_train": COLOR.reshape(6, 60)}, "not a square number; set dataset.shape"),
        ({"x_train": GRAY / 127.5 - 1}, "expected 0 to 1, 0 to 255"),
        ({"x_train": GRAY / 240}, "expected 0 to 1, 0 to 255"),
        ({"x_train": GRAY * np.nan}, "image 0 has a pixel that is NaN"),
        ({"x_test": GRAY / 255, "y_test": LABELS}, "save all splits on one scale"),
        ({"x_test": COLOR, "y_test": LABELS}, "has images of the shape (3, 5, 4)"),
        ({"x_test": GRAY, "y_test": LABELS + 1}, "has the class 3, which the training data lacks"),
        ({"y_train": LABELS * 0}, "has only the class 0"),
        ({"y_train": LABELS / 2}, "image 2 has the label 0.5"),
        ({"y_train": LABELS + np.inf}, "image 0 has the label inf"),
        ({"y_train": np.ones((6, 3))}, "are not one-hot"),
        ({"y_train": LABELS.astype(object)}, "y_train is not a plain array"),
    ],
)
def test_invalid_arrays_are_refused_with_the_file_name(load_arrays, arrays, message):
    with pytest.raises(UserError, match=rf"mine\.npz.*{re.escape(message)}"):
        load_arrays(**arrays)
