"""Refuses unknown keys and invalid values, with a hint, before any data is loaded."""

from mnist_sweep.messages import UserError, format_suggestion
from mnist_sweep.spec.fields import InvalidValueError, format_value
from mnist_sweep.spec.sections import CUSTOMIZABLE_SECTIONS
from mnist_sweep.sweeper.plan.keys import SECTION_CLASSES, is_scalar_key
from mnist_sweep.sweeper.plan.search_space import SearchSpace

_SWEEPER_KEYS = (
    *("n_trials", "n_jobs", "timeout", "compare", "metric", "initial"),
    *("confirm_seeds", "min_difference", "max_seeds", "trackers"),
)

# Names that other tools use, and the key to suggest for each.
_SYNONYMS = {
    "learnrate": "lr",
    "bs": "batch_size",
    "layers": "model.depth",
    "opt": "optimizer",
    "cv": "folds",
    "patience": "early_stopping.patience",
    **{key: f"hydra.sweeper.{key}" for key in _SWEEPER_KEYS},
    **{key: f"hydra/sweeper/{key}" for key in ("sampler", "pruner", "executor")},
}


def check_keys_and_values(space: SearchSpace) -> None:
    known_keys = space.get_known_keys()
    for corner in space.iter_corners():
        if key := next((key for key in corner if key not in known_keys), None):
            hint = _explain_unknown_key(space, key, known_keys)
            raise UserError(f"{key}={format_value(corner[key])}: {hint}")
    for point in space.iter_probes():
        try:
            space.build_spec(point)
        except InvalidValueError as error:
            raise _add_sweep_hint(space, error) from None


def _add_sweep_hint(space: SearchSpace, error: InvalidValueError) -> UserError:
    interval_keys = [dimension.key for dimension in space.dimensions if dimension.is_interval]
    if error.expected_type is int and error.key in interval_keys:
        return UserError(f"{error.key}: takes integers; write int(interval(...))")

    if error.expected_type and isinstance(error.value, list) and is_scalar_key(error.key):
        return UserError(f"{error}; to sweep values, leave out the brackets")
    return error


def _explain_unknown_key(space: SearchSpace, key: str, known_keys: set[str]) -> str:
    section, _, name = key.partition(".")
    if section not in SECTION_CLASSES:
        nested_keys = sorted(other for other in known_keys if other.endswith(f".{key}"))
        if intended_key := _SYNONYMS.get(key) or next(iter(nested_keys), None):
            return f"no such key; did you mean {intended_key}?"
        return f"no such key; {format_suggestion(key, known_keys)}"
    if name == "_target_" and section in CUSTOMIZABLE_SECTIONS:
        return f"put `_target_` in {section}/NAME.yaml under a --config-dir, and add {section}=NAME"
    selections = map(space.templates.select_options, space.iter_corners())
    options = sorted({str(selection.labels.get(section)) for selection in selections})
    reason = f"{section}={','.join(options)} has no such key"
    prefix = f"{section}."
    names = {other.removeprefix(prefix) for other in known_keys if other.startswith(prefix)}
    if key == "dataset.path":
        return f"{reason}; for your own data, leave out dataset={','.join(options)}"
    if "_target_" in names:
        return f"{reason}; to pass another argument to its `_target_`, write +{key}"
    if not names:
        return f"{reason}; select another option with {section}=OPTION"
    return f"{reason}; {format_suggestion(name, names)}"
