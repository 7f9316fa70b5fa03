import numpy as np
import pytest
import torch
from scipy import stats

from mnist_sweep.train.engines.torch_dropout import KeyedDropout
from mnist_sweep.train.random import derive_keys, draw_bits, draw_uniform, get_dropout_threshold
from tests.specs import create_noise_dataset, create_spec, mlp


def test_draws_are_uniform():
    draws = draw_uniform(derive_keys(0, 0, 0, 100), 500)
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.01


@pytest.mark.parametrize(("seed", "stream", "first_step"), [(1, 0, 0), (0, 1, 0), (0, 0, 1)])
def test_draws_of_another_seed_stream_or_step_are_uncorrelated(seed, stream, first_step):
    baseline = draw_uniform(derive_keys(0, 0, 0, 100), 500)
    other = draw_uniform(derive_keys(seed, stream, first_step, 100), 500)
    assert abs(np.corrcoef(baseline.ravel(), other.ravel())[0, 1]) < 0.015  # 3.4 standard errors


def test_keys_do_not_depend_on_the_first_step_requested():
    np.testing.assert_equal(derive_keys(3, 2, 0, 10)[4:], derive_keys(3, 2, 4, 6))


@pytest.mark.parametrize("probability", [0.1, 0.5, 0.9])
def test_torch_dropout_applies_the_shared_mask_and_scales_the_rest(probability):
    spec = create_spec(create_noise_dataset(), model=mlp(300, dropout=probability), seed=5)
    dropout = KeyedDropout(spec, layer_index=3, device="cpu")
    (dropout.key,) = dropout.derive_keys(7, 1)
    bits = draw_bits(derive_keys(5, 3, 7, 1), 11 * 300).reshape(11, 300)
    is_kept = bits >= get_dropout_threshold(probability)
    np.testing.assert_allclose(dropout(torch.ones(11, 300)), is_kept / (1 - probability), rtol=1e-6)
    assert is_kept.mean() == pytest.approx(1 - probability, abs=0.03)
