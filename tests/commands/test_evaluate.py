import json

import numpy as np
import pytest
from PIL import Image

from mnist_sweep import UserError
from mnist_sweep.cli import dispatch_command
from tests.custom.references import define
from tests.infer.stored_trials import store_trial
from tests.specs import load_sample

TEST_INDICES = np.arange(4000, 5000)


@pytest.fixture(scope="module")
def sweep_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("sweep")


@pytest.fixture(scope="module")
def record(sweep_directory):
    source = "def errors(labels, predictions): return (labels != predictions).sum()"
    metric = define("errors", source)
    del metric["kind"]
    return store_trial(sweep_directory, batch_size=64, metrics={"errors": metric})


@pytest.fixture
def evaluate(record, sweep_directory, capsys):
    def run(*arguments):
        words = ["evaluate", sweep_directory, *arguments, "--format", "json"]
        assert dispatch_command(list(map(str, words))) == 0
        output = capsys.readouterr()
        return {row["metric"]: row for row in json.loads(output.out)}, output.err

    return run


def write_npz(directory, indices, label_offset=0):
    images, labels = load_sample().images[indices], load_sample().labels[indices] + label_offset
    np.savez(directory / "new.npz", images=images, labels=labels)
    return directory / "new.npz"


def test_the_test_images_give_the_recorded_test_metrics(evaluate, record, tmp_path):
    rows, _ = evaluate(write_npz(tmp_path, TEST_INDICES))
    for name in "acc", "loss", "balanced_acc", "macro_f1":
        assert rows[name]["value"] == pytest.approx(record.metrics[f"test_{name}"], rel=1e-5)
    accuracy = record.metrics["test_acc"]
    half_width = 1.96 * (accuracy * (1 - accuracy) / 1000) ** 0.5
    assert rows["acc"]["high"] - accuracy == pytest.approx(half_width, rel=0.05)


def test_a_custom_metric_runs_only_with_allow_code(evaluate, record, tmp_path):
    path = write_npz(tmp_path, TEST_INDICES)
    rows, stderr = evaluate(path)
    assert "errors" not in rows and "--allow-code" in stderr
    rows, _ = evaluate(path, "--allow-code")
    assert rows["errors"]["value"] == round(1000 * (1 - record.metrics["test_acc"]))


def test_training_images_are_counted_and_not_scored(evaluate, tmp_path):
    path = write_npz(tmp_path, np.arange(3990, 4020))
    rows, stderr = evaluate(path)
    assert rows["acc"]["images"] == 20 and "Not scored: 10 images" in stderr
    assert evaluate(path, "--include-seen")[0]["acc"]["images"] == 30
    with pytest.raises(UserError, match="every image is among"):
        evaluate(write_npz(tmp_path, np.arange(10)))


def test_directories_are_matched_to_classes_by_name(record, sweep_directory, tmp_path, capsys):
    for name, index in ("nine", -2), ("00", -1000):
        (tmp_path / name).mkdir()
        Image.fromarray(~load_sample().images[index, 0]).resize((90, 90)).save(
            tmp_path / name / "1.png"
        )
    assert dispatch_command(["evaluate", str(sweep_directory), str(tmp_path)]) == 0
    rows = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert rows[-2:] == ["0 - zero 1 100.00%", "9 - nine 1 100.00%"]


def test_an_unknown_class_is_refused(evaluate, tmp_path):
    with pytest.raises(UserError, match="has the class 10, which the training data lacks"):
        evaluate(write_npz(tmp_path, TEST_INDICES, label_offset=1))
