import re
from collections import Counter

import numpy as np
import pytest

from mnist_sweep.cli import dispatch_command
from mnist_sweep.messages import UserError


def test_the_sample_is_described_and_drawn_with_every_class(tmp_path, capsys):
    assert dispatch_command(["data", "mnist_5k", "--plot", str(tmp_path / "samples.svg")]) == 0
    out = capsys.readouterr().out
    assert "4,000 training, 1,000 test" in out and "28 x 28, gray" in out
    assert re.search(r"7 +seven +400 +100\n", out)
    captions = Counter(re.findall(r"<!-- (\w+) -->", (tmp_path / "samples.svg").read_text()))
    assert (len(captions), captions.total()) == (10, 36)


def test_a_file_of_the_user_is_described_too(tmp_path, capsys):
    images, labels = np.full((40, 6, 9), 51, np.uint8), np.arange(40) % 2
    np.savez(tmp_path / "own.npz", x_train=images, y_train=labels, x_test=images, y_test=labels)
    assert dispatch_command(["data", str(tmp_path / "own.npz")]) == 0
    output = capsys.readouterr().out
    assert re.search(r"format +npz\n.*9 x 6, grayscale\nmean +0.2\n", output, re.S)
    assert "79 images identical to an earlier one; 40 of the test images in an earlier" in output


def test_dataset_keys_resolve_an_ambiguity(tmp_path, capsys):
    (tmp_path / "wide.csv").write_text("a,1,2,3,4,5,6\nb,6,5,4,3,2,1\n")
    with pytest.raises(UserError, match=r"set dataset\.shape"):
        dispatch_command(["data", str(tmp_path / "wide.csv")])
    assert dispatch_command(["data", str(tmp_path / "wide.csv"), "dataset.shape=[2,3]"]) == 0
    assert "3 x 2, grayscale" in capsys.readouterr().out


@pytest.mark.integration
def test_missing_data_is_an_error_and_never_the_sample(tmp_path, run_command):
    process = run_command(
        tmp_path, "data", "mnist", status=1, env={"MNIST_SWEEP_DATA": str(tmp_path)}
    )
    assert str(tmp_path) in process.stderr and not process.stdout


def test_a_mistyped_name_gets_a_suggestion():
    with pytest.raises(UserError, match="did you mean cifar10"):
        dispatch_command(["data", "cifar"])
