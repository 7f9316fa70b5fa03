"""Content-addressed ids. Stored sweeps depend on the bytes that are hashed here.

A field is left out of the hash while it has its default, so adding one changes no id.
"""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mnist_sweep.spec.codec import encode, get_stored_fields

if TYPE_CHECKING:
    from mnist_sweep.spec.trial import TrialSpec

# Fields of `TrialSpec` that say where a trial runs or what it is called, and not what it computes.
_UNHASHED_KEYS = frozenset(["dataset", "device", "engine", "threads", "labels"])

# Fields of `TrialSpec` that the functions below hash in a form of their own.
_CANONICALIZED_KEYS = frozenset(
    [
        *("data", "val_fraction", "folds", "fold", "seed"),
        *("model", "optimizer", "lr", "lr_schedule", "batch_size", "drop_last"),
    ]
)


def compute_digest(value: Any) -> str:
    """Return the first 12 hex digits of the SHA-256 of `value` as JSON."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def encode_identity(value: Any, excluded_keys: frozenset[str] = frozenset()) -> Any:
    """Return `value` as `encode` does, without `excluded_keys` and the fields at their default."""
    if isinstance(value, Mapping):
        return {key: encode_identity(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode_identity(item) for item in value]
    if not dataclasses.is_dataclass(value):
        return encode(value)
    encoded = {}
    cls: type = type(value)
    always_hashed_keys = "kind", *getattr(value, "format_1_keys", ())
    for field in get_stored_fields(cls):
        item = getattr(value, field.name)
        is_hashed = item != field.default or field.key in always_hashed_keys
        if is_hashed and field.key not in excluded_keys:
            encoded[field.key] = encode_identity(item)
    return encoded


def compute_setting_id(spec: "TrialSpec") -> str:
    """Return the id that the trials share which differ from `spec` only in seed and fold."""
    optimizer = encode_identity(spec.optimizer) | {"lr": spec.lr}
    if optimizer.get("momentum") == 0 and "nesterov" in optimizer:
        optimizer["nesterov"] = False  # has no effect without momentum
    layers = [[layer.kind, layer.shape, layer.options] for layer in spec.layers]
    return compute_digest(
        {
            "data": spec.info.split_id,
            "network": layers or encode_identity(spec.model),
            "optimizer": optimizer,
            "schedule": encode_identity(spec.lr_schedule),
            "batching": [spec.batch_size, spec.drop_last],
            **encode_identity(spec, _UNHASHED_KEYS | _CANONICALIZED_KEYS),
        }
    )


def compute_trial_id(spec: "TrialSpec") -> str:
    if spec.folds:
        return compute_digest([spec.setting_id, spec.seed, spec.fold])
    return compute_digest([spec.setting_id, spec.seed])
