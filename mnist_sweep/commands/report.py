"""Write the HTML page. Without `-o`, all the views of one sweep are written again."""

import argparse
from pathlib import Path

from mnist_sweep.analysis.results import Results
from mnist_sweep.commands.sweep_arguments import add_sweep_arguments
from mnist_sweep.infer.backfill import open_results
from mnist_sweep.messages import print_notice
from mnist_sweep.report import views
from mnist_sweep.report.figures.gallery import build_gallery
from mnist_sweep.report.page import render_page
from mnist_sweep.report.summary import build_sections

PAGE_NAME = "report.html"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sweep_arguments(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help=f"default: DIR/{PAGE_NAME}, or ./{PAGE_NAME} for several sweeps",
    )


def run(arguments: argparse.Namespace) -> int:
    results = open_results(arguments.directories, allow_code=arguments.allow_code)
    if arguments.output or len(results.stores) > 1:
        path = arguments.output or Path(PAGE_NAME)
        _write_page(results, path)
    else:
        path = results.stores[0].root / PAGE_NAME
        _write_all_views(results)
    print_notice(f"Saved {path}")
    return 0


def _write_page(results: Results, path: Path) -> None:
    sections = build_sections(results)
    galleries = [build_gallery(section.ranking, results) for section in sections]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(render_page(results, sections, galleries).encode())


def _write_all_views(results: Results) -> None:
    for render_views in views.render_csv_views, views.render_summary_views:
        for name, content in render_views(results):
            results.stores[0].save_view(name, content)
