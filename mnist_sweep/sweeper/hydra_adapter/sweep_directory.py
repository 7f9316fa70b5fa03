"""Determines a sweep's directory, and what a run inherits from the earlier runs in it."""

import re
from pathlib import Path

from mnist_sweep.messages import UserError
from mnist_sweep.spec.identity import encode_identity
from mnist_sweep.store.sweep_store import SWEEPS_DIRECTORY, SweepStore
from mnist_sweep.sweeper.hydra_adapter.hydra_node import HydraNodeReader
from mnist_sweep.sweeper.plan.command_line import format_override
from mnist_sweep.sweeper.plan.search_space import SearchSpace

_PORTABLE_NAME = re.compile(r'(?!\.)[^/\\:*?"<>|\x00-\x1f]{1,100}')


def resolve_root(reader: HydraNodeReader, space: SearchSpace) -> Path | None:
    """Return the directory that `name` or `hydra.sweep.dir` selects; None if neither is set."""
    names = {str(space.templates.build_config(x).get("name")) for x in space.iter_corners()}
    if "name" in space.swept_keys or len(names) > 1:
        raise UserError("name: a sweep has one directory, so give it one name")
    name = space.templates.build_config(next(space.iter_corners())).get("name")
    directory = reader.resolve("sweep.dir", space) or reader.resolve("run.dir", space)
    if name is None:
        return Path(str(directory)).expanduser() if directory else None
    if directory:
        raise UserError(f"name={name} and hydra.sweep.dir={directory} set the same thing; keep one")
    if not _PORTABLE_NAME.fullmatch(str(name)):
        raise UserError(
            f"name={name}: must be a plain directory name, as in name=first_try; "
            f"for a directory outside {SWEEPS_DIRECTORY}/ use hydra.sweep.dir=PATH"
        )
    return SWEEPS_DIRECTORY / str(name)


def inherit_dataset(root: Path | None, space: SearchSpace) -> list[str]:
    """Return the overrides that keep a sweep on its data set, if `space` does not select one."""
    if root is None or "dataset" in (*space.fixed, *space.swept_keys):
        return []
    selections = map(space.templates.select_options, space.iter_corners())
    if any(selection.labels.get("dataset") != "auto" for selection in selections):
        return []
    store = SweepStore(root)
    runs = store.manifest.runs
    if store.manifest.auto_dataset or not runs:
        return []  # `resolve_inputs` keeps what `dataset=auto` resolved to
    names = sorted({name for run in runs for name in run.data})
    if len(names) > 1:
        raise UserError(
            f"dataset: {root} has trials on {', '.join(names)}; "
            "select the data set with dataset= or dataset.path="
        )
    for record in filter(None, map(store.load_record, store.list_trial_ids())):
        if record.data.fingerprint in runs[-1].data.values():
            values = encode_identity(record.spec.dataset)  # without the keys at their default
            kind = values.pop("kind")
            values = {f"dataset.{key}": value for key, value in values.items() if value is not None}
            values = {
                key: x for key, x in values.items() if key not in (*space.fixed, *space.swept_keys)
            }
            return [format_override(key, x) for key, x in ({"dataset": kind} | values).items()]
    return []
