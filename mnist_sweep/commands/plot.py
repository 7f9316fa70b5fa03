"""Write each of a sweep's figures to a file of its own."""

import argparse
from pathlib import Path

from mnist_sweep.analysis.results import Results
from mnist_sweep.commands.sweep_arguments import add_sweep_arguments, add_where_argument
from mnist_sweep.infer.backfill import open_results
from mnist_sweep.messages import print_notice
from mnist_sweep.report.figures.gallery import draw_figures
from mnist_sweep.report.figures.style import FILE_FORMATS, save_figure
from mnist_sweep.store.files import reject_symlinks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sweep_arguments(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="OUTPUT_DIR",
        help="default: DIR/figures, or ./figures for several sweeps",
    )
    parser.add_argument("--format", choices=FILE_FORMATS, default="png")
    parser.add_argument(
        "--metric", metavar="M", help="the metric to plot; a validation metric also ranks"
    )
    add_where_argument(parser)
    parser.add_argument("--x", metavar="KEY", help="the key on the x axis of the result figure")
    parser.add_argument("--y", metavar="KEY", help="the key of its rows; makes it a heat map")
    parser.add_argument("--color", metavar="KEY", help="the key that colors stand for")


def run(arguments: argparse.Namespace) -> int:
    results = open_results(arguments.directories, allow_code=arguments.allow_code)
    output_directory = arguments.output or _get_default_directory(results)
    figures = draw_figures(
        results,
        metric=arguments.metric,
        where=arguments.where,
        x=arguments.x,
        y=arguments.y,
        color=arguments.color,
    )
    file_names = [f"{name}.{arguments.format}" for name in figures]
    for file_name, figure in zip(file_names, figures.values(), strict=True):
        save_figure(figure, output_directory / file_name)
    print_notice(f"Saved in {output_directory}: {', '.join(file_names)}")
    return 0


def _get_default_directory(results: Results) -> Path:
    parent = Path() if len(results.stores) > 1 else results.stores[0].root
    directory = parent / "figures"
    reject_symlinks([directory, *directory.glob("*")])
    return directory
