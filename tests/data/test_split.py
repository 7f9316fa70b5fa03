"""Stratified splits and folds, and duplicate images."""

import dataclasses

import numpy as np
import pytest

from mnist_sweep.data.dataset import Dataset
from mnist_sweep.messages import UserError
from mnist_sweep.spec.dataset import SplitSpec

CLASS_COUNTS = np.array([500, 300, 170, 30])


def create_dataset(image_ids, labels, test_count=0, supplied_val_count=0):
    """Images with the same id are copies."""
    images = np.array(image_ids, "<u4").view(np.uint8).reshape(-1, 1, 2, 2)
    classes = tuple("abcd"[: max(labels) + 1])
    return Dataset("mine", images, np.array(labels), classes, test_count, supplied_val_count)


IMBALANCED = create_dataset(range(1010), [*np.repeat(range(4), CLASS_COUNTS), *[0] * 10], 10)
TRIPLED_IDS = np.random.default_rng(0).permutation(900) // 3
TRIPLED = create_dataset(TRIPLED_IDS, TRIPLED_IDS % 4)


@pytest.mark.parametrize("fraction", [0, 0.013, 0.1, 0.5, 0.9])
def test_a_split_uses_each_image_once_and_keeps_the_class_proportions(fraction):
    split = IMBALANCED.split(SplitSpec(fraction))
    assert sorted([*split.train, *split.val]) == list(range(1000))
    assert list(split.test) == list(range(1000, 1010))
    assert len(split.val) == round(1000 * fraction)
    val_counts = np.bincount(IMBALANCED.labels[split.val], minlength=4)
    assert np.abs(val_counts - fraction * CLASS_COUNTS).max() <= 1


@pytest.mark.parametrize(("fraction", "name"), [(0.0001, "validation"), (0.9999, "training")])
def test_a_fraction_that_empties_a_split_is_refused(fraction, name):
    with pytest.raises(UserError, match=f"val_fraction={fraction}: leaves no {name} image"):
        IMBALANCED.split(SplitSpec(fraction))


@pytest.mark.parametrize("split_spec", [SplitSpec(0.1), SplitSpec(0.1, 10, 7)])
def test_the_copies_of_an_image_stay_on_one_side(split_spec):
    split = TRIPLED.split(split_spec)
    assert set(TRIPLED_IDS[split.train]).isdisjoint(TRIPLED_IDS[split.val])
    assert (len(split.train), len(split.val)) == (810, 90)
    assert set(np.bincount(TRIPLED.labels[split.val])) == {21, 24}


def test_supplied_images_that_an_earlier_split_has_are_counted_and_not_scored():
    data = create_dataset([0, 1, 2, 1, 3, 4, 0, 3, 5], [0, 1] * 4 + [0], 3, supplied_val_count=3)
    split, info = data.split(SplitSpec(0.1)), data.describe(SplitSpec(0.1))
    assert [x.tolist() for x in (split.train, split.val, split.test)] == [[0, 1, 2], [4, 5], [8]]
    assert (info.val_count, info.test_count, info.excluded_count) == (2, 1, 3)
    assert info.format_summary() == (
        "mine: 3 training + 2 validation + 1 test, 2x2 grayscale, 2 classes; "
        "not scored: 3 duplicated from another split"
    )


def test_a_supplied_validation_split_of_only_copies_is_refused():
    with pytest.raises(UserError, match=r"dataset\.merge_validation=true"):
        create_dataset([0, 1, 0], [0, 1, 0], supplied_val_count=1).split(SplitSpec(0.1))


@pytest.mark.parametrize(
    ("data", "is_changed"),
    [
        (IMBALANCED, False),
        (create_dataset([0, 0, 1, 2], [0, 0, 1, 1], supplied_val_count=1), False),
        (TRIPLED, True),
        (create_dataset([*range(20), 0], [0, 1] * 10 + [0], test_count=1), True),
    ],
    ids=["no copies", "copies within a supplied split", "copies to hold out", "copied test image"],
)
def test_the_split_id_changes_only_if_duplicates_change_the_split(data, is_changed):
    info = data.describe(SplitSpec(0.1))
    format_1_id = (data.fingerprint, info.val_count)
    assert (info.split_id != format_1_id) == is_changed


def test_a_trial_of_format_1_keeps_the_split_that_ignored_duplicates():
    stored_info = dataclasses.replace(TRIPLED.describe(SplitSpec(0.1)), is_deduplicated=False)
    expected = create_dataset(range(900), TRIPLED.labels).split(SplitSpec(0.1)).val
    np.testing.assert_array_equal(
        TRIPLED.split(SplitSpec(0.1).bind_data(stored_info)).val, expected
    )


@pytest.mark.parametrize("fold_count", [2, 7, 30])
def test_folds_partition_the_training_images_and_each_class_evenly(fold_count):
    folds = [IMBALANCED.split(SplitSpec(0.1, fold_count, i)).val for i in range(fold_count)]
    assert sorted(np.concatenate(folds)) == list(range(1000))
    counts = np.array([np.bincount(IMBALANCED.labels[fold]) for fold in folds])
    assert np.ptp(counts, axis=0).max() <= 1 and np.ptp(counts.sum(axis=1)) <= 1


def test_folds_share_their_constants_and_their_split_id():
    infos = [TRIPLED.describe(SplitSpec(0.1, 7, index)) for index in range(7)]
    assert len({(info.mean, info.std, info.split_id) for info in infos}) == 1
    assert infos == [infos[0].select_fold(index) for index in range(7)]


def test_folds_include_the_supplied_validation_images():
    data = create_dataset(range(10), [0, 1] * 5, test_count=2, supplied_val_count=4)
    assert data.describe(SplitSpec(0.1, 2)).fold_sizes == (4, 4)


def test_more_folds_than_images_of_a_class_are_refused():
    with pytest.raises(UserError, match=r"folds=31: .* class d of mine has only 30 distinct"):
        IMBALANCED.split(SplitSpec(0.1, 31))
