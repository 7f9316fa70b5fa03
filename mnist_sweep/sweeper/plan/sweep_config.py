"""Everything that determines a sweep's trials. It is stored in `sweep.json`, for `resume`."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path

from mnist_sweep.data.files import find_archive
from mnist_sweep.spec.code import Sources
from mnist_sweep.spec.dataset import DataInfo, DatasetSpec, PathSpec
from mnist_sweep.spec.identity import compute_digest, encode_identity
from mnist_sweep.spec.metric import register_custom_metric
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.sweeper.plan.options import SweeperOptions
from mnist_sweep.sweeper.plan.search_space import SearchSpace
from mnist_sweep.sweeper.plan.templates import Point


@dataclass
class SweepConfig:
    space: SearchSpace
    options: SweeperOptions
    flags: list[str]  # the arguments that supply the config, such as `--config-dir`

    # Set before the first trial starts.
    threads: int = 1  # for `threads=auto`
    auto_device: str | None = None  # for `device=auto`; None leaves the choice to the worker
    is_sequential: bool = False  # `n_jobs=1`: one candidate at a time, also on resuming
    data: dict[str, DataInfo] = field(default_factory=dict)  # by `compute_data_key`
    paths: dict[str, str] = field(default_factory=dict)  # the absolute form of each `dataset.path`
    sources: dict[str, Sources] = field(default_factory=dict)  # by `_target_`

    def __post_init__(self) -> None:
        """Register the custom metrics, which `options.metric` may name."""
        spec = self.space.build_spec(next(self.space.iter_corners()))
        for name, metric in spec.metrics.items():
            register_custom_metric(name, metric.get_settings())

    @property
    def is_search(self) -> bool:
        has_interval = any(dimension.is_interval for dimension in self.space.dimensions)
        return has_interval or self.options.n_trials is not None

    @property
    def swept_keys(self) -> list[str]:
        return (
            [*self.space.swept_keys, "seed"] if self.options.auto_seeds else self.space.swept_keys
        )

    def build_spec(self, point: Point) -> TrialSpec:
        """Return the trial at `point`, bound to its data and its sources."""
        spec = self.space.build_spec(point)
        info = self.data[compute_data_key(spec)]
        device = self.auto_device if spec.device == "auto" else None
        spec = dataclasses.replace(
            spec,
            dataset=self._resolve_dataset(spec.dataset, info),
            threads=spec.threads or self.threads,
            device=device or spec.device,
        )
        return spec.bind_sources(self.sources).bind_data(info)

    def build_specs(self) -> list[TrialSpec]:
        """Return a grid's distinct trials; for a search, those at the space's probes."""
        points = self.space.iter_probes() if self.is_search else self.space.iter_points()
        specs_by_id: dict[str, TrialSpec] = {}
        for point in points:
            for spec in self.build_spec(point).expand_folds():
                specs_by_id.setdefault(spec.id, spec)
        return list(specs_by_id.values())

    def _resolve_dataset(self, dataset: DatasetSpec, info: DataInfo) -> DatasetSpec:
        if not isinstance(dataset, PathSpec):
            return DatasetSpec(info.name)  # in place of `auto`
        absolute_path = self.paths[str(dataset.path)]
        if not (Path(absolute_path).exists() or find_archive(Path(absolute_path))):
            return dataset  # on another machine, the relative path may exist
        return dataclasses.replace(dataset, path=absolute_path)


def compute_data_key(spec: TrialSpec) -> str:
    """Return a key that is equal for the trials that have the same data and the same split."""
    split = f"{spec.folds} folds" if spec.folds else spec.val_fraction
    return compute_digest([encode_identity(spec.dataset), split])
