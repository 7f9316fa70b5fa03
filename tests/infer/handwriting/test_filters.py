import numpy as np
import pytest
from scipy import ndimage

from mnist_sweep.infer.handwriting.filters import apply_dilation


@pytest.mark.parametrize("window", [1, 3, 7, 13, 41])
def test_dilation_is_scipys_maximum_filter(window):
    gray = np.random.default_rng(0).integers(0, 256, (17, 60), np.uint8)
    expected = ndimage.maximum_filter(gray, window, mode="nearest")
    assert np.array_equal(apply_dilation(gray, window), expected)
