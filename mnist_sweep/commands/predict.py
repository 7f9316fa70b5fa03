"""Classify images with a trained network."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mnist_sweep.commands import trained
from mnist_sweep.data.dataset import Array
from mnist_sweep.data.decoding import report_progress
from mnist_sweep.data.files import find_archive
from mnist_sweep.data.image_files import find_images, has_image_suffix
from mnist_sweep.infer.inputs import ModelInput, load_test_image, read_image, report_inverted_images
from mnist_sweep.infer.logits import compute_logits, compute_probabilities
from mnist_sweep.infer.trial import open_trial
from mnist_sweep.messages import UserError, format_count, print_notice
from mnist_sweep.report.formats import MACHINE_FORMATS, render_csv, render_rows, render_table
from mnist_sweep.report.text import write_stdout
from mnist_sweep.spec.dataset import ReaderSpec
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.store.files import write_atomically


@dataclass
class _Batch:
    inputs: list[ModelInput] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)  # for a submission; empty for rows without ids
    error_count: int = 0

    def report_error(self, error: UserError) -> None:
        """An input that cannot be read does not stop the others."""
        print_notice(f"error: {error}")
        self.error_count += 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    trained.add_trial_arguments(parser)
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="images, directories of images, or data files; default: a random test image",
    )
    parser.add_argument("--index", type=int, metavar="N", help="a test image, counted from 0")
    parser.add_argument("--top-k", type=int, default=5, metavar="K", help="default: 5 classes")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the predictions")
    parser.add_argument("--format", choices=("table", *MACHINE_FORMATS), default="table")
    parser.add_argument(
        "--submission", type=Path, metavar="FILE", help="write a Kaggle CSV in place of the table"
    )


def run(arguments: argparse.Namespace) -> int:
    reader_spec, words = trained.parse_reader_overrides(arguments.paths)
    store, paths = trained.open_store_and_paths(arguments.directory, words)
    _check_arguments(arguments, paths)
    trial = open_trial(store, arguments.trial, allow_code=arguments.allow_code)
    batch = _Batch([] if paths else [load_test_image(trial.spec, arguments.index)])
    for path in paths:
        _read_path(batch, trial.spec, path, reader_spec)
    if not batch.inputs or (arguments.submission and batch.error_count):
        return 1

    print_notice(f"Using {store.root}, {trial.caption}")
    images = np.stack([item.image for item in batch.inputs])
    if paths:
        report_inverted_images(trial.spec, images)
    probabilities = compute_probabilities(compute_logits(trial, images))
    classes = trial.spec.info.classes
    if arguments.submission:
        from mnist_sweep.infer.submission import build_submission

        table = build_submission(paths[0], batch.ids, probabilities.argmax(axis=1), classes)
        arguments.submission.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(arguments.submission, render_csv(table).encode())
        print_notice(f"Saved {arguments.submission}: {format_count(len(table), 'prediction')}")
    else:
        write_stdout(_render_top_classes(batch.inputs, probabilities, classes, arguments))
    if arguments.plot:
        from mnist_sweep.report.figures.prediction import MAX_ROWS, draw_predictions
        from mnist_sweep.report.figures.style import save_figure

        class_names = trained.format_class_names(classes)
        figure = draw_predictions(batch.inputs, probabilities, class_names, trial.caption)
        save_figure(figure, arguments.plot)
        remark = f", with the first {MAX_ROWS} images" if len(images) > MAX_ROWS else ""
        print_notice(f"Saved {arguments.plot}{remark}")
    return 1 if batch.error_count else 0


def _check_arguments(arguments: argparse.Namespace, paths: Sequence[Path]) -> None:
    trained.check_single_source(arguments.index, paths)
    if arguments.top_k < 1:
        raise UserError(f"--top-k {arguments.top_k}: must be 1 or more")
    if arguments.plot and arguments.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UserError(f"--plot {arguments.plot}: the name must end in .png, .svg or .pdf")
    if arguments.submission and len(paths) != 1:
        raise UserError(f"--submission {arguments.submission}: needs one data file or directory")
    if arguments.submission and arguments.submission.resolve() == paths[0].resolve():
        raise UserError(f"--submission {arguments.submission}: would overwrite the input")


def _read_path(batch: _Batch, spec: TrialSpec, path: Path, reader_spec: ReaderSpec) -> None:
    try:
        files = _list_image_files(path)
        if not files:
            _read_data(batch, spec, path, reader_spec)
    except UserError as error:
        batch.report_error(error)
        return
    for file in report_progress(files):
        try:
            batch.inputs.append(ModelInput(str(file), read_image(spec, file), file))
            batch.ids.append(file.name)
        except UserError as error:
            batch.report_error(error)


def _read_data(batch: _Batch, spec: TrialSpec, path: Path, reader_spec: ReaderSpec) -> None:
    from mnist_sweep.infer.new_data import open_new_split

    with open_new_split(spec, path, reader_spec) as (split, images):
        names = split.ids or [x.name for x in split.images if isinstance(x, Path)]
    batch.ids += names
    for name, image in zip(names or range(len(images)), images, strict=True):
        batch.inputs.append(ModelInput(f"{path}[{name}]", image))


def _list_image_files(path: Path) -> list[Path]:
    """Return the image files at `path`; none if it is data for a `DatasetReader`."""
    files = find_images(path) if path.is_dir() else [path]
    if any(has_image_suffix(file.name) for file in files):
        return files
    from mnist_sweep.data.readers.registry import has_known_format

    return [] if find_archive(path) or has_known_format(path) else files


def _render_top_classes(
    inputs: Sequence[ModelInput],
    probabilities: Array,
    classes: Sequence[str],
    arguments: argparse.Namespace,
) -> str:
    top_labels = np.argsort(-probabilities, axis=1, kind="stable")[:, : arguments.top_k]
    entries = [
        (item, rank, label, distribution[label])
        for item, distribution, labels in zip(inputs, probabilities, top_labels, strict=True)
        for rank, label in enumerate(labels, start=1)
    ]
    if arguments.format in MACHINE_FORMATS:
        import pandas as pd  # a third of the time that one prediction takes

        records = [
            (x.name, rank, label, classes[label], value) for x, rank, label, value in entries
        ]
        table = pd.DataFrame(records, columns=["file", "rank", "label", "name", "probability"])
        return render_table(table, arguments.format)
    class_names = trained.format_class_names(classes)
    rows = [("image", "class", "probability")]
    for item, rank, label, probability in entries:
        name = item.name
        if item.label is not None:
            name += f" (true class: {class_names[item.label]})"
        rows.append((name if rank == 1 else "", class_names[label], f"{probability:.2%}"))
    return render_rows(rows, is_numeric=(False, False, True))
