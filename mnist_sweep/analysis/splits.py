"""Groups settings by the data set and split that they can be ranked on."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from mnist_sweep.analysis.settings import Setting
from mnist_sweep.spec.dataset import DataInfo


def group_by_split(settings: Iterable[Setting]) -> dict[Hashable, list[Setting]]:
    splits: dict[Hashable, list[Setting]] = defaultdict(list)
    for setting in settings:
        splits[setting.split_id].append(setting)
    return splits


def name_splits(infos: Sequence[DataInfo]) -> list[str]:
    """Return each data set's name, with what distinguishes it from another of that name."""

    def describe_split(info: DataInfo) -> tuple[str, str]:
        if info.fold_sizes:
            return info.fingerprint[:8], f"{len(info.fold_sizes)} folds"
        return info.fingerprint[:8], f"{info.val_count:,} held out"

    names = []
    for info in infos:
        namesakes = [describe_split(other) for other in infos if other.name == info.name]
        details = [
            detail
            for index, detail in enumerate(describe_split(info))
            if any(other[index] != detail for other in namesakes)
        ]
        names.append(f"{info.name} ({', '.join(details)})" if details else info.name)
    return names
