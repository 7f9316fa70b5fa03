"""A trained network as a torch module that takes pixels from 0 to 1."""

import os
from collections import OrderedDict

from torch import nn

from mnist_sweep.infer.trial import Trial, open_trial
from mnist_sweep.messages import UserError
from mnist_sweep.models.network import Normalize, build_network
from mnist_sweep.store.sweep_store import SweepStore


def load_model(
    dir: str | os.PathLike[str] | None = None, trial: str | None = None, *, allow_code: bool = False
) -> nn.Module:
    """Return a sweep's trained network, in eval mode and on the CPU.

    The module takes floats from 0 to 1, shaped (image, channel, y, x), applies the trial's
    normalization, and returns logits.

    Args:
        dir: The sweep's directory or name; by default, the newest sweep.
        trial: A trial id or a prefix of one; by default, the best trial by validation.
        allow_code: Whether a custom model's stored code may run.
    """
    return build_model(open_trial(SweepStore.open(dir), trial, allow_code=allow_code))


def build_model(trial: Trial) -> nn.Sequential:
    try:
        network = build_network(trial.spec, trial.weights)
    except Exception as error:  # user code, or a library that it needs, may raise anything
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        raise UserError(f"trial {trial.record.id} cannot be rebuilt: {reason}") from error
    missing_names = sorted(network.state_dict().keys() - trial.weights.keys())
    if trial.is_trained and missing_names:
        raise UserError(f"trial {trial.record.id}'s saved weights lack {', '.join(missing_names)}")
    return nn.Sequential(OrderedDict(normalize=Normalize(trial.spec), network=network)).eval()
