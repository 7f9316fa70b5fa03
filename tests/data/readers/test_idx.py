import numpy as np
import pytest

from tests.data.writers import (
    IMAGES,
    LABELS,
    assert_refused,
    encode_idx,
    load_path,
    write_file,
    write_idx,
)


def write_emnist(root, subset):
    for name in "train", "test":
        prefix = f"emnist-{subset}-{name}"
        write_file(root / f"{prefix}-images-idx3-ubyte.gz", encode_idx(IMAGES.swapaxes(1, 2)))
        write_file(root / f"{prefix}-labels-idx1-ubyte.gz", encode_idx(LABELS + 1))


def test_emnist_is_transposed_back_and_named_by_its_mapping(tmp_path):
    write_emnist(tmp_path, "letters")
    write_file(tmp_path / "emnist-letters-mapping.txt", "1 65 97\n2 66 98\n3 67 99\n")
    data = load_path(tmp_path)
    assert (data.classes, data.test_count) == (("A", "B", "C"), 12)
    np.testing.assert_array_equal(data.images[:12, 0], IMAGES)
    np.testing.assert_array_equal(load_path(tmp_path, transpose=False).images[0, 0], IMAGES[0].T)


def test_a_training_file_selects_one_of_several_data_sets(tmp_path):
    write_emnist(tmp_path, "letters")
    write_emnist(tmp_path, "digits")
    assert_refused(tmp_path, "has several data sets")
    assert load_path(tmp_path / "emnist-digits-train-images-idx3-ubyte.gz").test_count == 12


def test_torchvisions_layout_with_gzipped_and_unpacked_copies_is_one_data_set(tmp_path):
    write_idx(tmp_path / "KMNIST/raw")
    write_file(tmp_path / "KMNIST/raw/train-images-idx3-ubyte", encode_idx(IMAGES[:9]))
    np.testing.assert_array_equal(load_path(tmp_path).images[:, 0], IMAGES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (encode_idx(IMAGES[:9])[:-1], "does not match the shape (9, 5, 5)"),
        (encode_idx(IMAGES[:8]), "has 8 images but 9 labels"),
        (b"<html>", "not an IDX file"),
    ],
    ids=["truncated", "too few images", "other content"],
)
def test_an_invalid_file_is_refused(content, message, tmp_path):
    write_idx(tmp_path)
    write_file(tmp_path / "train-images-idx3-ubyte.gz", content)
    assert_refused(tmp_path, message)


def test_a_missing_label_file_is_named(tmp_path):
    write_idx(tmp_path)
    (tmp_path / "train-labels-idx1-ubyte").unlink()
    assert_refused(tmp_path, "has no train-labels-idx1-ubyte beside it")
