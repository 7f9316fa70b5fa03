import dataclasses

import pytest

from mnist_sweep.cli import dispatch_command
from mnist_sweep.messages import UserError
from tests.report.simulation import DIGITS, SimulatedTrial, write_sweep

VIEWS = {"results.csv", "history.csv", "table.csv", "table.md", "summary.png", "report.html"}


def test_the_newest_sweep_gets_all_its_views_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    directory = tmp_path / "multirun/only"
    write_sweep(directory, [SimulatedTrial(0.9, {"lr": 1}), SimulatedTrial("pending", {"lr": 2})])
    assert dispatch_command(["report"]) == 0
    assert {path.name for path in directory.iterdir()} >= VIEWS
    assert "So far on digits" in (directory / "report.html").read_text()


def test_several_sweeps_make_one_page_and_get_none_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_sweep(tmp_path / "a", [SimulatedTrial(0.9, {"lr": 1})], command="the first command")
    write_sweep(tmp_path / "b", [SimulatedTrial(0.8, {"lr": 2})], command="the second command")
    assert dispatch_command(["report", "a", "b"]) == 0
    page = (tmp_path / "report.html").read_text()
    for expected in "<code>lr=1</code>", "<code>lr=2</code>", "first command", "second command":
        assert expected in page
    assert not list(tmp_path.glob("*/report.html"))


def test_a_sweep_without_trials_is_refused(tmp_path):
    write_sweep(tmp_path, [])
    with pytest.raises(UserError, match="no trial yet"):
        dispatch_command(["report", str(tmp_path), "-o", str(tmp_path / "page.html")])


def test_a_sweep_in_which_every_trial_failed_still_gets_its_views(tmp_path):
    write_sweep(tmp_path, [SimulatedTrial("failed", {}, message="out of memory")])
    assert dispatch_command(["report", str(tmp_path)]) == 0
    assert {path.name for path in tmp_path.iterdir()} >= VIEWS
    page = (tmp_path / "report.html").read_text()
    assert "No trial on digits is complete" in page
    assert "out of memory" in page


def test_many_classes_get_a_drawn_confusion_matrix_and_not_a_table(tmp_path):
    data = dataclasses.replace(DIGITS, classes=tuple(map(str, range(50))))
    write_sweep(tmp_path, [SimulatedTrial(0.9, {}, data)])
    assert dispatch_command(["report", str(tmp_path)]) == 0
    page = (tmp_path / "report.html").read_text()
    assert '<figure class="plot" data-name="confusion">' in page
    assert '<table class="confusion' not in page
