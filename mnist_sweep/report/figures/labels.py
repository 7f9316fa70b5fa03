"""Keys, values and settings in readable words: "SGD, learning rate 0.1"."""

from collections.abc import Iterable, Mapping
from typing import Any

from mnist_sweep.analysis.ranking import Ranking
from mnist_sweep.report.formatting import format_label

_KEY_LABELS = {
    "lr": "learning rate",
    "lr_schedule": "schedule",
    "batch": "batch size",
    "gradient_clip": "gradient clipping",
    "val_fraction": "validation fraction",
    "model.hidden": "hidden widths",
    "model.kernel": "kernel size",
    "loss.label_smoothing": "label smoothing",
    "loss.class_weight": "class weights",
}
# These values need no key beside them.
_PROPER_NAMES = {
    "optimizer": {
        "adam": "Adam",
        "adamw": "AdamW",
        "muon": "Muon",
        "rmsprop": "RMSprop",
        "sgd": "SGD",
    },
    "model": {"cifar_cnn": "CIFAR CNN", "cnn": "CNN", "lenet": "LeNet", "mlp": "MLP"},
    "model.activation": {"elu": "ELU", "gelu": "GELU", "relu": "ReLU", "silu": "SiLU"},
}


def get_key_label(key: str) -> str:
    if key in _KEY_LABELS:
        return _KEY_LABELS[key]
    group, _, field = key.partition(".")
    if not field:
        return key.replace("_", " ")
    field_label = field.replace("_", " ").replace(".", " ")
    if group in ("model", "optimizer"):
        return field_label
    return f"{get_key_label(group)} {field_label}"


def get_value_label(key: str, value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if value is None:
        return "none"
    text = format_label(value)
    return _PROPER_NAMES.get(key, {}).get(text, text)


def format_setting_label(values: Mapping[str, Any], keys: Iterable[str]) -> str:
    """Describe a setting by those of `keys` that it has, or else by their absence."""
    keys = list(keys)
    parts = []
    for key in keys:
        if values.get(key) is None:
            continue
        label = get_value_label(key, values[key])
        is_proper_name = key == "optimizer" or label in _PROPER_NAMES.get(key, {}).values()
        parts.append(label if is_proper_name else f"{get_key_label(key)} {label}")
    return ", ".join(parts or [f"no {get_key_label(key)}" for key in keys])


def describe_data(ranking: Ranking) -> str:
    """Name the data set, and the `--where` conditions that selected the trials."""
    if not ranking.conditions:
        return ranking.dataset
    return f"{ranking.dataset}, where {' '.join(map(str, ranking.conditions))}"


def format_minus(number: str) -> str:
    """Replace a leading hyphen with a minus sign."""
    return "−" + number[1:] if number.startswith("-") else number


def join_caption(*parts: str) -> str:
    return "; ".join(filter(None, parts))
