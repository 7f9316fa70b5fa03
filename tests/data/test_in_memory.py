import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import Subset, TensorDataset

from mnist_sweep.data.in_memory import save_dataset
from mnist_sweep.messages import UserError
from tests.data.writers import IMAGES, LABELS, SPLITS, load_path


class NamedImages(torch.utils.data.Dataset):
    classes = ("zebra", "ant", "moth")

    def __len__(self):
        return len(IMAGES)

    def __getitem__(self, index):
        return Image.fromarray(IMAGES[index]), int(LABELS[index])


@pytest.mark.parametrize(
    "data",
    [
        (list(IMAGES), LABELS.tolist()),
        (torch.tensor(IMAGES[:, None] / 255, requires_grad=True), torch.tensor(LABELS)),
        TensorDataset(torch.tensor(IMAGES), torch.tensor(LABELS)),
    ],
    ids=["lists", "tensors", "dataset"],
)
def test_equal_content_gives_one_file_with_the_same_images(data, tmp_path):
    path = save_dataset(data, tmp_path)
    assert path == save_dataset((IMAGES, LABELS), tmp_path)
    np.testing.assert_array_equal(load_path(path).images[:, 0], IMAGES)
    np.testing.assert_array_equal(load_path(path).labels, LABELS)


def test_a_dataset_keeps_its_class_names_and_their_order(tmp_path):
    data = load_path(save_dataset(Subset(NamedImages(), range(9)), tmp_path))
    assert (data.classes, data.labels.tolist()) == (NamedImages.classes, LABELS[:9].tolist())


def test_a_mapping_supplies_the_splits(tmp_path):
    data = load_path(
        save_dataset({"validation": SPLITS["test"], "train": SPLITS["train"]}, tmp_path)
    )
    assert (data.supplied_val_count, data.test_count) == (3, 0)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (IMAGES, "expected \\(images, labels\\)"),
        ({"images": IMAGES}, "has the key 'images'"),
        ((IMAGES / 127 - 1, LABELS), "before any normalization"),
        ((IMAGES, LABELS[:5]), "has 12 images but 5 labels"),
    ],
)
def test_invalid_data_is_refused_and_not_written(data, message, tmp_path):
    with pytest.raises(UserError, match=message):
        save_dataset(data, tmp_path)
    assert list(tmp_path.iterdir()) == []
