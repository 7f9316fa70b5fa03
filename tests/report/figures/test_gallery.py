import dataclasses
import io
import itertools

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text
from PIL import Image

from mnist_sweep.analysis.ranking import rank_settings
from mnist_sweep.messages import UserError
from mnist_sweep.report.figures.arrangement import AxisKeys
from mnist_sweep.report.figures.gallery import build_gallery, build_overview, draw_figures
from mnist_sweep.report.figures.style import use_style
from tests.report.simulation import (
    DIGITS,
    SimulatedTrial,
    simulate_grid,
    simulate_seeds,
    write_search,
    write_sweep,
)

LEARNING_RATES = [0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3]
OPTIMIZER_BY_WIDTH = {"optimizer": ["adam", "sgd"], "model.width": [8, 64, 512]}
GRIDS = {
    "points": {"optimizer": ["adam", "sgd"]},
    "line": {"lr": LEARNING_RATES},
    "lines": OPTIMIZER_BY_WIDTH,
    "heat_map": {"model.depth": [1, 2, 3, 4], "model.width": [8, 16, 32, 64]},
    "facets": {"lr": LEARNING_RATES[:4], "model.depth": [1, 2], "batch_size": [8, 16, 32, 64]},
}


def build_panels(results, **options):
    (ranking,) = rank_settings(results)
    return {panel.name: panel for panel in build_gallery(ranking, results, **options).panels}


def list_texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def get_legend_labels(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def find_marker_colors(axes, coordinate, value):
    """Return the colors of the markers whose x (0) or y (1) coordinate is `value`."""
    return {
        to_hex(line.get_color())
        for line in axes.lines
        if line.get_marker() not in ("", "None", "|") and line.get_markerfacecolor() != "none"
        if np.isclose(line.get_xydata()[:, coordinate], value).any()
    }


@use_style()
def assert_labels_are_legible(figure):
    figure.draw_without_rendering()
    hidden_texts = {
        label
        for axes in figure.axes
        for axis in (axes.xaxis, axes.yaxis)
        for label in axis.findobj(Text)
        if not axes.axison or label not in [*axis.get_ticklabels(), axis.label]
    }
    texts = [
        x for x in set(figure.findobj(Text)) - hidden_texts if x.get_visible() and x.get_text()
    ]
    boxes = [(text.get_text(), text.get_window_extent()) for text in texts]
    assert [x for x, box in boxes if not all(figure.bbox.contains(*y) for y in box.corners())] == []
    pairs = itertools.combinations(boxes, 2)
    assert [(a, b) for (a, first), (b, second) in pairs if first.overlaps(second)] == []


@pytest.mark.integration
@pytest.mark.parametrize("values", GRIDS.values(), ids=GRIDS)
def test_every_figure_names_its_data_and_no_label_overlaps_or_is_cut(tmp_path, values):
    for figure in draw_figures(write_sweep(tmp_path, simulate_grid(values))).values():
        assert figure.caption.startswith("digits")
        assert_labels_are_legible(figure)


class TestOptimizerByWidth:
    ACCURACIES = {  # noqa: RUF012
        "adam": {8: 0.9, 64: 0.93, 512: 0.94},
        "sgd": {8: 0.91, 64: 0.95, 512: 0.96},
    }

    @pytest.fixture(scope="class")
    @classmethod
    def results(cls, tmp_path_factory):
        trials = [
            trial
            for optimizer, accuracies in cls.ACCURACIES.items()
            for width, accuracy in accuracies.items()
            for trial in simulate_seeds(
                [accuracy - 0.001, accuracy + 0.001], {"optimizer": optimizer, "model.width": width}
            )
        ]
        return write_sweep(tmp_path_factory.mktemp("sweep"), trials)

    @pytest.fixture(scope="class")
    @classmethod
    def figures(cls, results):
        return draw_figures(results)

    def test_the_effects_are_the_differences_averaged_over_the_other_key(self, figures):
        texts = [text.get_text().split(" ±")[0] for text in figures["effects"].axes[0].texts]
        assert texts == [
            *("optimizer", "Adam", "baseline", "SGD", "+1.67"),
            *("width", "8", "baseline", "64", "+3.50", "512", "+4.50"),
        ]

    def test_the_effects_lead_the_overview(self, results):
        gallery = build_gallery(*rank_settings(results), results)
        effects = next(panel for panel in gallery.panels if panel.name == "effects").render_image()
        corner = build_overview([gallery], results).crop((0, 0, *effects.size))
        assert corner.tobytes() == effects.tobytes()

    def test_a_setting_has_one_color_in_every_figure_and_shares_it_with_no_other(self, figures):
        colors = []
        for accuracy in (x for row in self.ACCURACIES.values() for x in row.values()):
            names = "result", "accuracy", "parameters", "time"
            found = [find_marker_colors(figures[x].axes[0], 1, 100 * accuracy) for x in names]
            assert len(found[0]) == 1
            assert all(found[0] <= other for other in found)
            colors += found[0]
        assert len(set(colors)) == 6

    def test_labels_are_words(self, figures):
        assert get_legend_labels(figures["loss"])[0] == "SGD, width 512"
        texts = [text for figure in figures.values() for text in list_texts(figure)]
        assert [text for text in texts if "=" in text or "_" in text or "model." in text] == []

    def test_the_caption_says_what_an_interval_covers(self, figures):
        assert "2 seeds; 95% interval over seeds and images" in figures["result"].caption

    def test_a_figure_has_no_overlapping_or_cut_label(self, figures):
        for figure in figures.values():
            assert_labels_are_legible(figure)

    def test_a_figure_saved_by_the_caller_has_all_its_content_and_no_wide_margin(
        self, results, figures
    ):
        expected = build_panels(results)["result"].render_image()
        buffer = io.BytesIO()
        figures["result"].savefig(buffer)
        saved = Image.open(buffer)
        assert saved.size == pytest.approx(expected.size, abs=12)
        darkness = [(255 - np.asarray(x.convert("L"), int)).sum() for x in (saved, expected)]
        assert darkness[0] == pytest.approx(darkness[1], rel=0.03)

    def test_a_notebook_displays_a_figure_without_pyplot(self, figures):
        formatters = pytest.importorskip("IPython.core.formatters")
        data, _ = formatters.DisplayFormatter().format(figures["effects"])
        assert "image/png" in data

    def test_the_callers_matplotlib_settings_are_neither_used_nor_changed(self, results):
        with matplotlib.rc_context({"font.size": 31}):
            panel = build_panels(results)["result"]
            assert matplotlib.rcParams["font.size"] == 31
        assert panel.axes[0].xaxis.label.get_size() == 9

    def test_x_and_color_swap_the_keys(self, results):
        figure = draw_figures(results, x="optimizer", color="model.width")["result"]
        assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == ["Adam", "SGD"]
        assert get_legend_labels(figure) == ["width 8", "width 64", "width 512"]

    def test_y_makes_a_heat_map_with_each_mean_in_its_own_cell(self, results):
        figure = draw_figures(results, y="model.width", metric="test_error_pct")["result"]
        cells = {text.get_position(): text.get_text().split()[0] for text in figure.axes[0].texts}
        assert cells == {
            (0, 0): "10.00",
            (0, 1): "7.00",
            (0, 2): "6.00",
            (1, 0): "9.00",
            (1, 1): "5.00",
            (1, 2): "4.00",
        }

    def test_where_selects_the_trials_and_the_caption_says_so(self, results):
        figure = draw_figures(results, where=["optimizer=sgd"])["result"]
        np.testing.assert_allclose(figure.axes[0].lines[0].get_ydata(), [91, 95, 96])
        assert "optimizer=sgd" in figure.caption

    @pytest.mark.parametrize(
        ("options", "expected_message"),
        [
            ({"x": "model.widht"}, "--x model.widht: .* did you mean model.width"),
            ({"color": "lr"}, "--color lr: this key does not vary"),
            ({"x": "optimizer", "y": "optimizer"}, "two different keys"),
            ({"y": "model.width", "where": ["optimizer=sgd"]}, "needs two keys"),
            ({"metric": "best_epoch"}, "--metric best_epoch: not every setting"),
        ],
    )
    def test_an_option_that_cannot_apply_is_refused(self, results, options, expected_message):
        with pytest.raises(UserError, match=expected_message):
            draw_figures(results, **options)


@pytest.mark.parametrize(
    ("key", "values", "expected_scale"),
    [("lr", LEARNING_RATES[::2], "log"), ("model.depth", [1, 3, 5, 7], "linear")],
)
def test_the_x_scale_suits_the_values(tmp_path, key, values, expected_scale):
    results = write_sweep(tmp_path, simulate_grid({key: values}, seed_count=1))
    assert build_panels(results)["result"].axes[0].get_xscale() == expected_scale


def test_a_line_has_a_gap_where_a_seed_diverged(tmp_path):
    trials = simulate_seeds([0.8, 0.9], {"lr": 1})
    trials += simulate_seeds([0.99, "diverged"], {"lr": 2})
    trials += simulate_seeds([0.6, 0.8], {"lr": 3})
    panel = build_panels(write_sweep(tmp_path, trials))["result"]
    np.testing.assert_allclose(panel.axes[0].lines[0].get_xydata(), [[1, 85], [2, np.nan], [3, 70]])
    assert "1 diverged" in panel.caption


def test_a_collapsed_setting_is_labelled_at_the_edge_and_flattens_no_facet(tmp_path):
    def get_accuracy(settings):
        if list(settings.values()) == ["adam", 0.1, 16]:
            return 0.25
        return 0.93 + settings["batch_size"] / 10000

    values = {"optimizer": ["adam", "sgd"], "lr": [0.001, 0.01, 0.1], "batch_size": [16, 64, 256]}
    trials = simulate_grid(values, get_accuracy, seed_count=1)
    panels = build_panels(write_sweep(tmp_path, trials))
    facets = panels["result"].axes
    assert [axes.get_title("left") for axes in facets] == [f"batch size {x}" for x in (16, 64, 256)]
    assert all(axes.get_ylim()[0] > 88 and axes.get_yticklabels() for axes in facets)
    assert [float(text.get_text()) for text in facets[0].texts] == [pytest.approx(25, abs=1)]
    assert max(map(abs, panels["effects"].axes[0].get_xlim())) < 6


def test_a_majority_of_collapsed_settings_flattens_nothing(tmp_path):
    accuracies = {1: 0.95, 2: 0.96, 3: 0.25, 4: 0.26, 5: 0.25}
    trials = [SimulatedTrial(accuracy, {"lr": lr}) for lr, accuracy in accuracies.items()]
    (axes,) = build_panels(write_sweep(tmp_path, trials))["result"].axes
    assert axes.get_ylim()[0] > 90
    assert [text.get_text() for text in axes.texts] == ["26", "25", "25"]


def test_an_effect_is_drawn_when_one_of_two_values_collapsed(tmp_path):
    trials = [SimulatedTrial(0.95, {"lr": 1}), SimulatedTrial(0.25, {"lr": 2})]
    (axes,) = build_panels(write_sweep(tmp_path, trials))["effects"].axes
    assert axes.texts[-1].get_text().startswith("−70.00")


def test_settings_with_different_seed_counts_each_state_theirs(tmp_path):
    trials = simulate_seeds([0.9, 0.91], {"optimizer": "adam"})
    trials += simulate_seeds([0.93, 0.94, 0.95], {"optimizer": "sgd"})
    panel = build_panels(write_sweep(tmp_path, trials))["result"]
    assert [text.get_text()[-9:] for text in panel.axes[0].texts] == ["(3 seeds)", "(2 seeds)"]
    assert "2 to 3 seeds" in panel.caption


def test_each_early_stopped_trial_has_its_own_curve_marked_at_its_best_epoch(tmp_path):
    trials = [SimulatedTrial(0.9, {"seed": seed}, best_epoch=2 + 2 * seed) for seed in (0, 1)]
    (axes,) = build_panels(write_sweep(tmp_path, trials))["accuracy"].axes
    curves = [line for line in axes.lines if line.get_linestyle() == "-"]
    assert [np.isfinite(line.get_ydata()).sum() for line in curves] == [3, 5]
    assert [line.get_xdata()[line.get_markevery()].tolist() for line in curves] == [[2], [4]]


def test_folds_are_averaged_into_one_point(tmp_path):
    data = dataclasses.replace(DIGITS, fold_sizes=(1000, 1000))
    trials = [
        SimulatedTrial(accuracy + fold / 50, {"optimizer": name, "folds": 2, "fold": fold}, data)
        for name, accuracy in (("adam", 0.9), ("sgd", 0.8))
        for fold in (0, 1)
    ]
    panel = build_panels(write_sweep(tmp_path, trials))["result"]
    assert [text.get_text().split()[0] for text in panel.axes[0].texts] == ["91.00", "81.00"]
    assert "1 seed, 2 folds" in panel.caption


def test_superseded_trials_are_counted_and_not_drawn(tmp_path):
    dataset = {"dataset": {"kind": "npz", "path": "digits.npz"}}
    for fingerprint, accuracy in ("0" * 16, 0.99), ("1" * 16, 0.8):
        data = dataclasses.replace(DIGITS, fingerprint=fingerprint)
        trials = [SimulatedTrial(accuracy, dataset | {"lr": lr}, data) for lr in (1, 2)]
        results = write_sweep(tmp_path, trials, data={"digits": fingerprint})
    panel = build_panels(results)["result"]
    np.testing.assert_allclose(panel.axes[0].lines[0].get_ydata(), [80, 80])
    assert "2 superseded" in panel.caption


def test_each_combination_of_compared_keys_has_one_color_in_the_search_and_the_result(tmp_path):
    compared = {"optimizer": ["adam", "sgd"], "model.width": [64, 8]}
    panels = build_panels(write_search(tmp_path, compared, candidate_count=3))
    handles = panels["progress"].legends[0].legend_handles
    labels = get_legend_labels(panels["progress"])
    colors = {
        label: to_hex(handle.get_color()) for label, handle in zip(labels, handles, strict=True)
    }
    (axes,) = panels["result"].axes
    row_labels = [label.get_text() for label in axes.get_yticklabels()]
    for series_label in "Adam, width 64", "Adam, width 8", "SGD, width 64", "SGD, width 8":
        (row,) = (n for n, label in enumerate(row_labels) if label.startswith(f"{series_label},"))
        assert find_marker_colors(axes, 1, row) == {colors[series_label]}
    assert [axes.get_xlabel() for axes in panels["keys"].axes] == ["learning rate", "batch size"]


def test_the_keys_that_a_search_tuned_make_no_facets(tmp_path):
    compared = {"optimizer": ["adam", "sgd"], "model.width": [64, 8]}
    results = write_search(tmp_path, compared, candidate_count=1)
    panel = build_panels(results, axis_keys=AxisKeys(x="model.width"))["result"]
    assert (len(panel.axes), get_legend_labels(panel)) == (1, ["Adam", "SGD"])


def test_a_search_with_two_objectives_gets_a_front(tmp_path):
    panels = build_panels(
        write_search(tmp_path, candidate_count=10, metrics=("val_acc", "seconds"))
    )
    assert list(panels)[:4] == ["front", "progress", "keys", "importances"]
    assert panels["front"].axes[0].get_xlabel() == "training time (s)"
