"""Score a trained network on new labeled data."""

import argparse
import math
from typing import Any

import numpy as np
import pandas as pd

from mnist_sweep.analysis.intervals import Sample, estimate_mean
from mnist_sweep.commands import trained
from mnist_sweep.data.dataset import Array, Dataset
from mnist_sweep.infer.inputs import report_inverted_images
from mnist_sweep.infer.logits import compute_logits
from mnist_sweep.infer.new_data import find_seen_images, map_labels, open_new_split
from mnist_sweep.infer.trial import open_trial
from mnist_sweep.messages import UserError, format_count, print_notice
from mnist_sweep.report.formats import MACHINE_FORMATS, render_table
from mnist_sweep.report.text import write_stdout
from mnist_sweep.spec.metric import MetricSpec, get_metric, register_custom_metric
from mnist_sweep.spec.scores import Predictions
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.train.metrics import Scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    trained.add_trial_arguments(parser)
    parser.add_argument("paths", nargs="*", metavar="PATH", help="labeled data in any format")
    parser.add_argument(
        "--include-seen", action="store_true", help="also score training and validation images"
    )
    parser.add_argument("--format", choices=("table", *MACHINE_FORMATS), default="table")


def run(arguments: argparse.Namespace) -> int:
    reader_spec, words = trained.parse_reader_overrides(arguments.paths)
    store, paths = trained.open_store_and_paths(arguments.directory, words)
    if len(paths) != 1:
        raise UserError("evaluate needs one PATH of labeled data, after the optional DIR")
    trial = open_trial(store, arguments.trial, allow_code=arguments.allow_code)
    spec, classes = trial.spec, trial.spec.info.classes
    with open_new_split(spec, paths[0], reader_spec) as (split, images):
        labels = map_labels(split, classes)
    if not arguments.include_seen:
        is_new = _find_new_images(spec, images)
        images, labels = images[is_new], labels[is_new]
    if spec.metrics and not arguments.allow_code:
        print_notice(f"Add --allow-code for the custom metrics ({', '.join(spec.metrics)}).")
    custom_metrics = spec.metrics if arguments.allow_code else {}
    for name, metric in custom_metrics.items():
        register_custom_metric(name, vars(metric))

    print_notice(f"Using {store.root}, {trial.caption}")
    report_inverted_images(spec, images)
    data = Dataset(paths[0].name, images, labels, classes, test_count=len(labels))
    scores = Scores(data, np.arange(len(labels)), compute_logits(trial, images), custom_metrics)
    rows = _estimate_metrics(scores)
    if arguments.format in MACHINE_FORMATS:
        write_stdout(render_table(pd.DataFrame(rows), arguments.format))
        return 0
    metric_table = pd.DataFrame(map(_format_metric_row, rows))
    class_table = _tabulate_classes(scores, trained.format_class_names(classes))
    title = f"{format_count(len(labels), 'image')}; the intervals cover the sampling of images\n"
    tables = [render_table(table, "table") for table in (metric_table, class_table)]
    write_stdout("\n".join([title, *tables]))
    return 0


def _find_new_images(spec: TrialSpec, images: Array) -> Array:
    try:
        is_seen = find_seen_images(spec, images)
    except UserError as error:
        print_notice(f"Copies of training images cannot be detected: {error}")
        return np.ones(len(images), bool)
    description = "among the trial's training and validation images"
    if is_seen.all():
        raise UserError(f"every image is {description}; --include-seen scores them anyway")
    if is_seen.any():
        count = format_count(int(is_seen.sum()), "image")
        print_notice(f"Not scored: {count} {description}; --include-seen scores them too.")
    return ~is_seen


def _estimate_metrics(scores: Scores) -> list[dict[str, Any]]:
    arrays = scores.collect_predictions("test")
    outputs = Predictions(*(arrays[f"test_{name}"] for name in Predictions._fields))
    image_count, rows = len(scores.indices), []
    for name, value in scores.compute_metrics("test").items():
        metric = get_metric(name)
        image_values = arrays.get(f"{name}.pseudovalues")
        if metric.score_images:
            image_values = metric.score_images(outputs)
        low, high = _estimate_interval(metric, value, image_values, image_count)
        short_name = name.removeprefix("test_")
        rows.append(
            {"metric": short_name, "value": value, "low": low, "high": high, "images": image_count}
        )
    return rows


def _estimate_interval(
    metric: MetricSpec, value: float, image_values: Array | None, image_count: int
) -> tuple[float, float]:
    if image_count < 2:
        return math.nan, math.nan
    sample = Sample({0: [value]}, lambda _seed: image_values, metric.image_step / image_count)
    estimate = estimate_mean(sample)
    if metric.is_custom:
        return estimate.low, estimate.high
    return max(estimate.low, 0), min(estimate.high, 1 if metric.image_step else math.inf)


def _format_metric_row(row: dict[str, Any]) -> dict[str, str]:
    metric = get_metric(f"test_{row['metric']}")
    value, low, high = (
        f"{row[key] * metric.display_scale:.{metric.digits}f}{metric.unit}"
        for key in ("value", "low", "high")
    )
    interval = "" if math.isnan(row["low"]) else f"{low} to {high}"
    return {"metric": row["metric"], "value": value, "95% interval": interval}


def _tabulate_classes(scores: Scores, class_names: list[str]) -> pd.DataFrame:
    confusion = scores.collect_mistakes()["confusion"]  # (label, prediction)
    rows = [
        (name, f"{counts.sum():,}", f"{counts[label] / counts.sum():.2%}")
        for label, (name, counts) in enumerate(zip(class_names, confusion, strict=True))
        if counts.sum()
    ]
    return pd.DataFrame(rows, columns=["class", "images", "recall"])
