import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from mnist_sweep.cli import dispatch_command
from mnist_sweep.commands.compare import compare_sweeps
from mnist_sweep.messages import UserError
from tests.analysis.factories import NO_VALIDATION, create_seeds, create_sweep, create_trial

SWEPT = ["lr", "model.width"]


@pytest.fixture
def compare(capsys):
    def run_compare(*arguments):
        capsys.readouterr()
        assert dispatch_command(["compare", *map(str, arguments)]) == 0
        return capsys.readouterr()

    return run_compare


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    """Test data would choose the other width for each learning rate."""
    directory = tmp_path_factory.mktemp("grid")
    trials = [
        *create_seeds(0.90, 0.92, lr=0.001, width=8, test=0.1),
        *create_seeds(0.80, 0.82, lr=0.001, width=16, test=0.9),
        *create_seeds(0.99, "diverged", lr=0.1, width=8, test=0.8),
        *create_seeds(0.65, 0.67, lr=0.1, width=16, test=0.2),
    ]
    create_sweep(directory, trials, SWEPT)
    return directory


def test_a_real_sweep_is_averaged_as_pandas_would_with_intervals_over_images(
    tmp_path, sweep_in, compare
):
    rows = sweep_in(tmp_path, "optimizer=adam,sgd", "seed=0,1,2", "model.width=8", "epochs=1")
    for metric in "val_acc", "val_loss", "val_macro_f1":
        output = compare(tmp_path, tmp_path, "--metric", metric, "--format", "csv").out
        table = pd.read_csv(io.StringIO(output), index_col="optimizer")
        assert list(table.n) == [3, 3] and set(table.interval_over) == {"seeds and images"}
        expected = rows.groupby("optimizer")[metric].mean()
        assert table[metric].to_dict() == pytest.approx(expected.to_dict())


@pytest.mark.integration
def test_a_custom_metric_ranks_in_its_stored_direction_without_its_code(tmp_path, run_command):
    (tmp_path / "mine.py").write_text("def misses(labels, x): return (labels != x).mean()")
    metric = ["+metrics.misses._target_=mine.misses", "+metrics.misses.direction=minimize"]
    grid = ["dataset=mnist_5k", "model=linear", "lr=1e-5,1e-2", "epochs=1", "seed=auto", "name=x"]
    run_command(tmp_path, "-m", *metric, *grid, "hydra.sweeper.metric=val_misses")
    (tmp_path / "mine.py").unlink()
    (outcome,) = compare_sweeps([tmp_path / "multirun/x"]).outcomes
    assert (outcome["outcome"], outcome["best"]) == ("winner", {"lr": 0.01})
    assert outcome["margin"]["interval_over"] == "seeds and images"


@pytest.mark.integration
def test_a_search_that_is_run_again_answers_again_also_after_a_resume(tmp_path, sweep_in):
    search = ["model=linear", "epochs=1", "lr=interval(0.001,0.01)", "hydra.sweeper.n_trials=2"]
    search += ["hydra.sweeper.confirm_seeds=1", "hydra.sweeper.n_jobs=1"]
    for batch_size in 128, 256, 128:
        sweep_in(tmp_path, *search, f"batch_size={batch_size}")
        assert compare_sweeps([tmp_path]).outcomes[0]["best"].get("batch_size", 128) == batch_size
    assert dispatch_command(["resume", str(tmp_path)]) == 0
    assert compare_sweeps([tmp_path]).outcomes[0]["best"]["batch_size"] == 128


def test_by_takes_the_best_of_the_rest_on_validation_data_and_says_so(grid, compare):
    stdout, stderr = compare(grid, "--by", "lr", "--metric", "test_acc", "--format", "json")
    rows = [(row["lr"], row["model.width"], row["test_acc"]) for row in json.loads(stdout)]
    assert rows == [(0.001, 8, 0.1), (0.1, 16, 0.2)]
    assert "best over model.width, by validation accuracy" in stderr and "1 diverged" in stderr


def test_by_concludes_with_the_effect_of_its_own_key(grid, compare):
    assert "lr: 0.001 is best; it beats 0.1 by 15.00" in compare(grid, "--by", "lr").out
    by_width = compare(grid, "--by", "model.width").out
    assert "model.width: 8 is best; it beats 16 by 10.00" in by_width and "15.00" not in by_width


def test_by_corrects_for_every_setting_that_was_tried(grid):
    assert "corrected for 2 comparisons" in compare_sweeps([grid], by=["lr"]).verdict


def test_effects_in_csv_are_each_value_minus_the_chosen_baseline(grid, compare):
    output = compare(grid, "--effects", "--baseline", "optimizer.lr=1e-1", "--format", "csv").out
    assert output.startswith("key,value,baseline,difference,low,high,")
    rows = pd.read_csv(io.StringIO(output), index_col="key")[["value", "baseline", "difference"]]
    assert rows.loc["lr"].tolist() == pytest.approx([0.001, 0.1, 0.15])
    assert rows.loc["model.width"].tolist() == pytest.approx([16, 8, -0.1])


def test_a_pivot_in_csv_is_means_alone_with_what_diverged_on_standard_error(grid, compare):
    stdout, stderr = compare(grid, "--pivot", "model.width", "optimizer.lr", "--format", "csv")
    table = pd.read_csv(io.StringIO(stdout), index_col="model.width")
    assert table.loc[16].to_dict() == pytest.approx({"0.001": 0.81, "0.1": 0.66})
    assert "1 diverged" in stderr


@pytest.mark.parametrize("output_format", ["table", "markdown", "latex"])
@pytest.mark.parametrize("shape", [[], ["--pivot", *SWEPT]])
def test_each_text_format_has_the_data_set_the_excluded_trials_and_a_verdict(
    grid, compare, output_format, shape
):
    output = compare(grid, *shape, "--format", output_format).out
    assert all(text in output for text in ("digits", "91.00", "1 diverged", "width=8 wins"))


@pytest.mark.integration
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_with_booktabs(grid, compare, tmp_path):
    shapes = [], ["--effects"], ["--pivot", *SWEPT]
    body = "\n".join(compare(grid, *shape, "--format", "latex").out for shape in shapes)
    assert body.count(r"\caption{") == body.count(r"\toprule") == 3
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "x.tex").write_text(rf"{preamble}{body}\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "x"], cwd=tmp_path, check=True, input="")


def test_a_notebook_shows_a_users_text_as_text(tmp_path):
    create_sweep(tmp_path, [create_trial(0.9, labels={"model": "<script>"})], ["model"])
    page = compare_sweeps([tmp_path])._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page


def test_where_matches_numbers_however_they_are_written(grid, compare):
    conditions = ["--where", "lr=1e-3,5", "--where", "model.hidden=[16]", "--where", "seed=1"]
    (row,) = json.loads(compare(grid, *conditions, "--format", "json").out)
    assert (row["n"], row["val_acc"], row["val_acc_low"]) == (1, 0.82, None)


def test_where_matches_metrics(grid):
    table = compare_sweeps([grid], where=[f"parameters={65 * 8 + 9 * 3}", "val_acc=0.92"]).table
    assert table[["lr", "model.width", "n"]].to_numpy().tolist() == [[0.001, 8, 1]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--by", "model.widht"], "did you mean model.width"),
        (["--by", "seed"], "--where seed=VALUE"),
        (["--pivot", "lr", "optimizer.lr"], "name each key once"),
        (["--where", "lr"], "write KEY=VALUE"),
        (["--where", "epoch=2"], "did you mean epochs"),
        (["--where", "lr=7"], "lr has the values 0.001, 0.1"),
        (["--metric", "val_ac"], "did you mean val_acc"),
        (["--metric", "best_epoch"], "no trial has this metric"),
        (["--baseline", "lr=0.1"], "only to --effects"),
        (["--effects", "--baseline", "lr=7"], "choose one of 0.001, 0.1"),
        (["--effects", "--baseline", "epochs=2"], "lr, model.width"),
        (["--effects", "--where", "lr=0.1"], "needs two complete settings"),
    ],
)
def test_a_bad_option_is_refused_with_a_hint(grid, compare, arguments, message):
    with pytest.raises(UserError, match=message):
        compare(grid, *arguments)


def test_test_data_is_not_used_to_choose_among_settings(tmp_path, compare):
    create_sweep(tmp_path, [create_trial(0, width=x, data=NO_VALIDATION) for x in (8, 16)], SWEPT)
    with pytest.raises(UserError, match="no validation data"):
        compare(tmp_path, "--by", "lr")


def test_the_shipped_example_still_gives_the_table_it_came_with(compare):
    example = Path(__file__).parents[2] / "multirun/example"
    assert compare(example, "--format", "markdown").out == (example / "table.md").read_text("utf-8")


def test_compare_imports_nothing_slow(grid):
    command = [sys.executable, "-X", "importtime", "-m", "mnist_sweep", "compare", grid]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "pandas" in imported
    assert not imported & {"torch", "matplotlib", "optuna", "hydra", "scipy.stats"}
