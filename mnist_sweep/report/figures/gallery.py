"""Which figures a sweep gets, and which of them make up `summary.png`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure
from PIL import Image

from mnist_sweep.analysis.conditions import parse_conditions
from mnist_sweep.analysis.ranking import Ranking, find_best_seed, rank_settings
from mnist_sweep.analysis.results import Results
from mnist_sweep.messages import UserError
from mnist_sweep.report.figures.arrangement import AxisKeys, choose_arrangement
from mnist_sweep.report.figures.costs import draw_costs
from mnist_sweep.report.figures.curves import draw_curves
from mnist_sweep.report.figures.effects import draw_effects
from mnist_sweep.report.figures.estimates import PlotData
from mnist_sweep.report.figures.mistakes import Mistakes, draw_mistakes
from mnist_sweep.report.figures.panel import (
    Panel,
    concatenate_images,
    encode_png,
)
from mnist_sweep.report.figures.result import draw_result
from mnist_sweep.report.figures.search import SearchPlots
from mnist_sweep.report.figures.style import use_style
from mnist_sweep.report.layouts import SHAPE_KEYS
from mnist_sweep.report.summary import get_layout
from mnist_sweep.report.tables import format_excluded_counts, get_display_metric
from mnist_sweep.spec.metric import MetricSpec, get_metric

MAX_ROW_PIXELS = 2600
MAX_ANSWER_PANELS = 3
PLACEHOLDER_NAME = "nothing"


@dataclass(frozen=True)
class Gallery:
    """The figures of one ranking."""

    panels: list[Panel]  # the answer first
    mistakes: Mistakes | None = None  # of the best trial; not drawn, since the page has no need to


@use_style()
def draw_figures(
    results: Results,
    *,
    metric: str | None = None,
    where: Sequence[str] = (),
    x: str | None = None,
    y: str | None = None,
    color: str | None = None,
) -> dict[str, Figure]:
    """Return every figure by name. Those of a second data set or search end in `_2`.

    Args:
        metric: The metric to plot. A validation metric also ranks the settings.
        where: Conditions such as `lr=0.1,0.01`, all of which a trial must meet.
        x: The key on the x axis of the `result` figure.
        y: The key of its rows, which makes it a heat map.
        color: The key whose values the colors stand for, in every figure.
    """
    conditions = parse_conditions(where, results.records)
    figures: dict[str, Figure] = {}
    name_counts: Counter[str] = Counter()
    for ranking in rank_settings(results, metric, conditions):
        gallery = build_gallery(ranking, results, metric, AxisKeys(x, y, color))
        mistake_panels = draw_mistakes(gallery.mistakes) if gallery.mistakes else []
        for panel in [*gallery.panels, *mistake_panels]:
            name_counts[panel.name] += 1
            suffix = f"_{name_counts[panel.name]}" if name_counts[panel.name] > 1 else ""
            panel.crop_margins()
            figures[panel.name + suffix] = panel
    return figures


@use_style()
def build_gallery(
    ranking: Ranking, results: Results, metric: str | None = None, axis_keys: AxisKeys | None = None
) -> Gallery:
    """Draw the figures of `ranking`. `metric` and `axis_keys` override the sweep's own layout."""
    layout = get_layout(results)
    arrangement = choose_arrangement(ranking, axis_keys or AxisKeys(), layout.pivot or ())
    data = PlotData(ranking, _choose_metric(ranking, metric, layout.metric), arrangement)
    # The search that found the best setting goes first, so that `summary.png` shows it.
    best_id = ranking.settings[0].id
    logs = sorted(
        ranking.searches, key=lambda log: best_id not in [x.setting_id for x in log.winners]
    )
    search_panels = [
        panel for log in logs for panel in SearchPlots(log, ranking, data.styles).draw_panels()
    ]
    if not ranking.ranked_settings:
        caption = f"{ranking.dataset}; trials: {format_excluded_counts(ranking.settings)}"
        return Gallery(search_panels or [_create_placeholder(caption)])

    panels: list[Panel | None] = []
    if len(ranking.primary_settings) > 1 and (not ranking.objectives or arrangement.x_key):
        panels += [draw_effects(data), draw_result(data)]
    panels += [*search_panels, *draw_curves(data)]
    if data.metric.split in ("val", "test"):
        panels += draw_costs(data)
    return Gallery([panel for panel in panels if panel], _load_mistakes(ranking, results))


def build_overview(galleries: Sequence[Gallery], results: Results) -> Image.Image:
    """Compose `summary.png`: for each data set the answer, with the curves beside or below it."""
    layout = get_layout(results)
    is_about_size = layout.side_by_side or set(layout.pivot or ()) == set(SHAPE_KEYS)
    detail_name = "parameters" if is_about_size else "keys"
    answer_names = ["effects", "front", "result", detail_name, "progress", PLACEHOLDER_NAME]
    rows: list[list[Image.Image]] = []
    for gallery in galleries:
        panels = {panel.name: panel for panel in reversed(gallery.panels)}  # the first of each name
        answers = [panels[name] for name in answer_names if name in panels][:MAX_ANSWER_PANELS]
        curves = [panels[name] for name in ("loss", "accuracy") if name in panels]
        blocks = [[panel.render_image()] for panel in answers]
        blocks.append([panel.render_image() for panel in curves])
        rows += _pack_rows([block for block in blocks if block])
    return concatenate_images(rows)


@use_style()
def warm_up() -> None:
    """Load the font, the PNG encoder and the parts of matplotlib that it sets up on first use."""
    encode_png(_create_placeholder("").render_image())


def _create_placeholder(caption: str) -> Panel:
    panel = Panel(PLACEHOLDER_NAME, "no setting has a result to draw", caption, (4.2, 0.01))
    panel.axes[0].set_axis_off()
    return panel


def _choose_metric(ranking: Ranking, requested: str | None, configured: str | None) -> MetricSpec:
    """Return the metric to plot, which every ranked setting must have."""
    metric = get_metric(requested or get_display_metric(ranking, configured))
    if all(setting.get_seed_values(metric.name) for setting in ranking.ranked_settings):
        return metric
    if requested:
        raise UserError(f"--metric {requested}: not every setting on {ranking.dataset} has it")
    return get_metric(ranking.metric or "train_acc")


def _load_mistakes(ranking: Ranking, results: Results) -> Mistakes | None:
    """Load those of the best seed of the best setting. Test data never names a best."""
    best = ranking.ranked_settings[0]
    if ranking.metric:
        trial = find_best_seed(best, ranking.metric)
    elif len(ranking.settings) == 1:
        trial = best.complete_trials[0]
    else:
        return None
    arrays = results.trial_stores[trial.id].load_mistakes(trial.id)
    return Mistakes(trial, arrays, ranking.dataset) if arrays else None


def _pack_rows(blocks: Sequence[list[Image.Image]]) -> list[list[Image.Image]]:
    """Fill rows of at most `MAX_ROW_PIXELS` in order, without splitting a block."""
    rows: list[list[Image.Image]] = []
    for block in blocks:
        if rows and sum(image.width for image in rows[-1] + block) <= MAX_ROW_PIXELS:
            rows[-1] += block
        else:
            rows.append(list(block))
    return rows
