"""The views of a sweep: files that are derived from its trials, as (name, content)."""

import json
from collections.abc import Iterator

from mnist_sweep.analysis.results import Results
from mnist_sweep.report.formats import render_csv
from mnist_sweep.report.summary import build_sections, get_layout, render_markdown
from mnist_sweep.report.tables import build_raw_table


def render_csv_views(results: Results) -> Iterator[tuple[str, bytes]]:
    """Yield the views that are cheap enough to refresh while a sweep runs."""
    yield "results.csv", render_csv(results.trials).encode()
    yield "history.csv", render_csv(results.history).encode()


def render_summary_views(results: Results) -> Iterator[tuple[str, bytes]]:
    """Yield the views that are written when a sweep ends. Each figure is drawn only once."""
    from mnist_sweep.report.figures.gallery import build_gallery, build_overview
    from mnist_sweep.report.figures.panel import encode_png
    from mnist_sweep.report.page import render_page

    if not (sections := build_sections(results)):
        return
    rankings = [section.ranking for section in sections]
    yield "table.csv", render_csv(build_raw_table(rankings, get_layout(results).metric)).encode()
    yield "table.md", render_markdown(sections).encode()
    outcomes = [section.outcome for section in sections]
    yield "verdict.json", (json.dumps(outcomes, indent=2) + "\n").encode()
    galleries = [build_gallery(ranking, results) for ranking in rankings]
    yield "summary.png", encode_png(build_overview(galleries, results))
    yield "report.html", render_page(results, sections, galleries).encode()


def preload_renderers() -> None:
    """Load the modules, fonts and template of the summary views, while the workers train."""
    from mnist_sweep.report.figures.gallery import warm_up
    from mnist_sweep.report.page import load_template

    warm_up()
    load_template()
