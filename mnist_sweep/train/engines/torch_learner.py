"""A trial's network, loss and optimizer: one training step on a batch, and the state to save."""

import contextlib
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mnist_sweep.custom.loader import CodeLoader, bind_arguments
from mnist_sweep.custom.seeding import fork_generators, seed_generators
from mnist_sweep.data.dataset import Array
from mnist_sweep.models.network import build_network
from mnist_sweep.spec.network import CnnSpec
from mnist_sweep.spec.optimizer import CustomOptimizerSpec
from mnist_sweep.spec.state import TrainingState
from mnist_sweep.spec.training import CrossEntropySpec, CustomLossSpec
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.engines.torch_settings import apply_torch_settings
from mnist_sweep.train.loss import compute_balanced_weights
from mnist_sweep.train.optimizers.base import LearningRate, OptimizerContext, create_optimizer
from mnist_sweep.train.optimizers.serialization import copy_to_array, flatten_state, unflatten_state

LossFunction = Callable[[Tensor, Tensor], Tensor]  # of logits and labels; the batch's mean
CUSTOMIZABLE_KEYS = ("model", "loss", "optimizer")
LOSS_KEY = "loss"  # for the state of a loss that is an `nn.Module`


class TorchLearner:
    """Call every method but `export_state` inside `session`."""

    def __init__(
        self, spec: TrialSpec, state: TrainingState, class_counts: Array, device: str
    ) -> None:
        self.spec, self.device = spec, device
        references = [
            item for key, item in spec.code_references.items() if key in CUSTOMIZABLE_KEYS
        ]
        self._loader, self._has_user_code = CodeLoader(references), bool(references)
        self._is_channels_last = prefers_channels_last(spec, device)
        with self.session():
            self.network = build_network(spec, state.weights, self._loader).to(device)
            if isinstance(spec.model, CnnSpec):
                _move_pooling_before_relu(self.network)
            if self._is_channels_last:
                self.network.to(memory_format=torch.channels_last)
            self.loss_function = self._create_loss(class_counts)
            named = dict(self.network.named_parameters())
            self.parameter_count = sum(parameter.numel() for parameter in named.values())
            if isinstance(self.loss_function, nn.Module):
                named |= dict(self.loss_function.to(device).named_parameters(f"{LOSS_KEY}/"))
            self._parameters: dict[str, Tensor] = {
                name: parameter for name, parameter in named.items() if parameter.requires_grad
            }
            context = OptimizerContext(self._parameters, self.network, spec.lr, self._loader)
            self.optimizer = create_optimizer(spec.optimizer, context)
            self._load_optimizer_state(state)

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        """Set the process up for this trial, and restore the caller's global state on exit."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(apply_torch_settings(self.spec))
            if self._has_user_code:
                stack.enter_context(fork_generators(self.spec.seed, self.device))
                stack.enter_context(self._loader.activate())
            yield

    def start_epoch(self, first_step: int) -> None:
        if self._has_user_code:  # built-in components use no global generator
            (seed,) = np.random.SeedSequence([self.spec.seed, first_step]).generate_state(1)
            seed_generators(int(seed), self.device)
        self.network.train()
        self.optimizer.start_epoch(first_step)

    def end_epoch(self) -> None:
        self.optimizer.end_epoch()

    def compute_logits(self, images: Tensor) -> Tensor:
        """Run the network on normalized `images`, in its current mode."""
        if self._is_channels_last:
            images = images.to(memory_format=torch.channels_last)
        logits: Tensor = self.network(images)
        return logits

    def train_step(
        self, images: Tensor, labels: Tensor, learning_rate: LearningRate
    ) -> tuple[Tensor, Tensor]:
        """Update the parameters, and return the loss and the logits from before the update."""
        loss, logits = self._compute_gradients(images, labels)
        with torch.no_grad():
            self.optimizer.step(learning_rate, lambda: self._compute_gradients(images, labels)[0])
        self._clear_gradients()
        return loss, logits

    def export_state(self) -> TrainingState:
        weights = {name: copy_to_array(item) for name, item in self.network.state_dict().items()}
        state = self.optimizer.state_dict()
        if isinstance(self.loss_function, nn.Module):
            state[LOSS_KEY] = self.loss_function.state_dict()
        arrays, structure = flatten_state(state)
        return TrainingState(
            weights, arrays, metadata={"optimizer": structure} if structure else {}
        )

    def _load_optimizer_state(self, state: TrainingState) -> None:
        saved = unflatten_state(state.optimizer_state, state.metadata.get("optimizer", {}))
        if LOSS_KEY in saved and isinstance(self.loss_function, nn.Module):
            self.loss_function.load_state_dict(saved.pop(LOSS_KEY))
        if saved:
            self.optimizer.load_state_dict(saved)

    @torch.enable_grad()
    def _compute_gradients(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        self._clear_gradients()
        logits = self.compute_logits(images)
        loss = self.loss_function(logits, labels)
        loss.backward()
        if self.spec.gradient_clip:
            nn.utils.clip_grad_norm_(self._parameters.values(), self.spec.gradient_clip)
        return loss.detach().reshape(()), logits.detach()

    def _clear_gradients(self) -> None:
        for parameter in self._parameters.values():
            parameter.grad = None

    def _create_loss(self, class_counts: Array) -> LossFunction:
        loss = self.spec.loss
        if isinstance(loss, CustomLossSpec):
            target = self._loader.load_target(loss)
            counts = torch.tensor(class_counts, dtype=torch.float32, device=self.device)
            bound = bind_arguments(
                target, loss, {"num_classes": len(counts), "class_counts": counts}
            )
            function: LossFunction = bound() if inspect.isclass(target) else bound
            return function
        assert isinstance(loss, CrossEntropySpec)
        weight = None
        if loss.class_weight == "balanced":
            weight = torch.tensor(compute_balanced_weights(class_counts), device=self.device)
        return functools.partial(
            functional.cross_entropy, weight=weight, label_smoothing=loss.label_smoothing
        )


def prefers_channels_last(spec: TrialSpec, device: str) -> bool:
    """Return whether the faster memory format for convolutions is safe.

    On MPS, batch norm has given wrong gradients with it (pytorch/pytorch 175189). A custom
    optimizer may call `view` on a filter or its gradient.
    """
    has_custom_optimizer = isinstance(spec.optimizer, CustomOptimizerSpec)
    return isinstance(spec.model, CnnSpec) and device != "mps" and not has_custom_optimizer


def _move_pooling_before_relu(network: nn.Module) -> None:
    """Max pooling commutes with ReLU, and leaves it a quarter of the values."""
    for (first, relu), (second, pool) in itertools.pairwise(list(network.named_children())):
        if isinstance(relu, nn.ReLU) and isinstance(pool, nn.MaxPool2d):
            network.add_module(first, pool)
            network.add_module(second, relu)
