"""The torch engine's use of devices, global settings and global random generators."""

import random

import numpy as np
import pytest
import torch

from mnist_sweep.models.initial import create_initial_weights
from mnist_sweep.spec.state import TrainingState
from mnist_sweep.train.engines.base import EpochInputs
from mnist_sweep.train.engines.torch_engine import TorchTrainer, iter_steps
from mnist_sweep.train.engines.torch_learner import prefers_channels_last
from mnist_sweep.train.engines.torch_settings import apply_torch_settings
from mnist_sweep.train.loop import train_and_evaluate
from tests.custom.references import define, define_model
from tests.specs import cnn, create_noise_dataset, create_spec, sgd
from tests.train.reference import assert_resumes_exactly

AFFINE = {"kind": "affine", "degrees": 10, "translate": 0.1, "scale": 0.1}
BALANCED = {"kind": "cross_entropy", "class_weight": "balanced"}
PERMUTED = "self.head(images.flatten(1)[:, self.order])"

RANDOM_MODELS = {
    "numpy in constructor": define_model(PERMUTED, "self.order = np.random.permutation(64)"),
    "random in constructor": define_model(PERMUTED, "self.order = random.sample(range(64), 64)"),
    "numpy at import": define_model(
        PERMUTED, "self.order = ORDER", "ORDER = np.random.permutation(64)"
    ),
    "module-level generator": define_model(
        PERMUTED, "self.order = RNG.permutation(64)", "RNG = np.random.default_rng(0)"
    ),
    "all in forward": define_model(
        "self.head(images.flatten(1)) * (np.random.rand() + random.random() + torch.rand(1))"
    ),
}

UNUSUAL_LAYERS = """
class Net(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.lazy, self.unused = nn.LazyLinear(6), nn.Linear(2, 2)
        self.frozen = nn.Linear(6, num_classes).requires_grad_(False)
        self.register_buffer("floor", torch.tensor(-torch.inf))

    def forward(self, images):
        hidden = nn.functional.dropout(self.lazy(images.view(len(images), -1)), 0.2, self.training)
        return self.frozen(hidden.maximum(self.floor))
"""


@pytest.mark.parametrize("name", RANDOM_MODELS)
def test_model_that_uses_global_generators_resumes_exactly(name):
    assert_resumes_exactly(create_spec(create_noise_dataset(), model=RANDOM_MODELS[name]))


def test_seeding_at_import_does_not_replace_the_trials_seed():
    model = define_model(module_level="torch.manual_seed(0)")
    specs = [create_spec(create_noise_dataset(), model=model, seed=seed) for seed in (0, 1)]
    first, second = (
        train_and_evaluate(spec, create_noise_dataset(), until_epoch=0)[1] for spec in specs
    )
    assert (first.weights["head.bias"] != second.weights["head.bias"]).all()


def test_custom_model_leaves_the_callers_generators_unchanged():
    def get_states():
        return random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()

    expected = get_states()
    train_and_evaluate(
        create_spec(create_noise_dataset(), model=RANDOM_MODELS["all in forward"]),
        create_noise_dataset(),
    )
    np.testing.assert_equal(get_states(), expected)


def test_lazy_layers_are_trained_and_frozen_and_unused_ones_are_not():
    spec = create_spec(create_noise_dataset(), model=define("Net", UNUSUAL_LAYERS))
    result, final = assert_resumes_exactly(spec)
    _, initial = train_and_evaluate(spec, create_noise_dataset(), until_epoch=0)
    changed = {
        name for name, array in final.weights.items() if (array != initial.weights[name]).any()
    }
    assert changed == {"lazy.weight", "lazy.bias"}
    assert result.parameters == 65 * 6 + 3 * 2 + 7 * 3


@pytest.mark.parametrize(("precision", "expected"), [("float32", "ieee"), ("tf32", "tf32")])
def test_precision_sets_cuda_convolutions_and_products(precision, expected):
    with apply_torch_settings(create_spec(create_noise_dataset(), precision=precision)):
        assert torch.backends.cudnn.conv.fp32_precision == expected
        assert torch.backends.cuda.matmul.fp32_precision == expected


def test_callers_fp32_precision_is_accepted_and_restored(request):
    convolutions = torch.backends.cudnn.conv
    original = convolutions.fp32_precision
    request.addfinalizer(lambda: setattr(convolutions, "fp32_precision", original))
    convolutions.fp32_precision = "ieee"
    spec = create_spec(create_noise_dataset(), engine="torch", model=cnn(), precision="tf32")
    assert train_and_evaluate(spec, create_noise_dataset())[0].status == "complete"
    assert convolutions.fp32_precision == "ieee"


def test_channels_last_is_not_used_on_mps():
    spec = create_spec(create_noise_dataset(), model=cnn(batch_norm=True))
    assert prefers_channels_last(spec, "cuda:0")
    assert not prefers_channels_last(spec, "mps")


@pytest.mark.parametrize(
    "changes",
    [
        {"model": cnn(batch_norm=True, dropout=0.2), "augmentation": AFFINE, "loss": BALANCED},
        {"optimizer": sgd(momentum=0.9), "augmentation": {"kind": "flip_crop", "padding": 2}},
        {"optimizer": {"kind": "rmsprop", "lr": 1, "alpha": 0.9, "eps": 1}, "gradient_clip": 1},
        {"optimizer": {"kind": "muon", "lr": 1, "momentum": 0.9, "ns_steps": 1}},
    ],
)
def test_steps_stay_on_the_device_and_never_synchronize(changes):
    """A meta tensor has no values, so reading one raises, as does mixing it with a CPU tensor."""
    kernels = torch.library.Library("aten", "IMPL")  # torch has no meta kernel for this operator
    kernels.impl("_fused_sgd_", lambda *_, **__: None, "Meta")
    spec = create_spec(create_noise_dataset(), **changes)
    trainer = TorchTrainer(
        spec, create_noise_dataset(), TrainingState(create_initial_weights(spec)), "meta"
    )
    steps = trainer.prepare_steps(EpochInputs(np.arange(20), np.full(2, 0.01), 0))
    for step, image_count in iter_steps(steps, 20):
        trainer.run_step(step, image_count)
    state = trainer.network.state_dict() | trainer.learner.optimizer.state_dict()
    tensors = [trainer.images, trainer.loss_sum, trainer.correct_count, *state.values()]
    assert {tensor.device.type for tensor in tensors} == {"meta"}
