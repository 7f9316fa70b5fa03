import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from mnist_sweep import UserError, load_model
from mnist_sweep.cli import dispatch_command
from mnist_sweep.data.dataset import Dataset
from tests.infer.stored_trials import store_trial
from tests.specs import create_noise_dataset, load_sample, mlp


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    """A directory with a sweep called x, and a nine."""
    directory = tmp_path_factory.mktemp("working_directory")
    store_trial(directory / "multirun/x", model=mlp(64), epochs=5)
    Image.fromarray(~load_sample().images[-2, 0]).resize((200, 200)).save(directory / "nine.png")
    return directory


@pytest.fixture
def predict(working_directory, monkeypatch, capsys):
    monkeypatch.chdir(working_directory)

    def run(*arguments, status=0):
        assert dispatch_command(["predict", *map(str, arguments)]) == status
        return capsys.readouterr()

    return run


def test_the_default_is_the_newest_sweep_and_five_classes(predict):
    header, _, *rows = predict("nine.png").out.splitlines()
    assert header.split() == ["image", "class", "probability"]
    assert len(rows) == 5 and rows[0].startswith("nine.png  9 - nine")


def test_inverted_polarity_gets_a_notice_where_images_are_only_resized(predict, tmp_path):
    store_trial(tmp_path / "own", dataset={"kind": "npz"}, epochs=1)
    Image.fromarray(load_sample().images[-2, 0]).save(tmp_path / "dark.png")
    assert "background is light in 1 image, but dark" in predict(tmp_path / "own", "nine.png").err
    assert "background" not in predict(tmp_path / "own", tmp_path / "dark.png").err
    assert "background" not in predict("x", "nine.png").err


def test_many_files_get_the_probabilities_of_their_tensors(predict, working_directory, tmp_path):
    images = load_sample().images[-1000::7]
    for number, (image,) in enumerate(images):
        Image.fromarray(image).save(tmp_path / f"{number}.png")
    table = pd.read_csv(io.StringIO(predict("x", tmp_path, "--top-k", 1, "--format", "csv").out))
    expected = (
        load_model(working_directory / "multirun/x")(torch.tensor(images) / 255).softmax(1).max(1)
    )
    assert list(table.columns) == ["file", "rank", "label", "name", "probability"]
    assert list(table.label) == expected.indices.tolist()
    assert list(table.probability) == pytest.approx(expected.values.tolist(), abs=1e-5)


def test_bad_images_get_a_message_and_do_not_stop_the_others(predict, tmp_path):
    Image.new("RGB", (90, 90), "white").save(tmp_path / "blank.png")
    (tmp_path / "text.png").write_text("hello")
    (tmp_path / "empty").mkdir()
    bad = [tmp_path / name for name in ("blank.png", "text.png", "empty", "absent.png")]
    output = predict("x", *bad, "nine.png", "--format", "json", "--top-k", 99, status=1)
    rows = json.loads(output.out)
    assert [(row["file"], row["rank"]) for row in rows] == [("nine.png", n) for n in range(1, 11)]
    assert sum(row["probability"] for row in rows) == pytest.approx(1)
    for file, reason in zip(
        bad, ("looks blank", "not an image", "not in a known format", "No"), strict=True
    ):
        assert f"error: {file}: {reason}" in output.err


def test_a_test_image_comes_with_its_true_class_and_a_figure(predict, tmp_path):
    output = predict("--index", 0, "--plot", tmp_path / "prediction.svg")
    assert "test image 0 (true class: 0 - zero)" in output.out
    assert "true class: 0 - zero" in (tmp_path / "prediction.svg").read_text()


def test_without_a_path_the_input_is_a_test_image(predict):
    assert "test image" in predict().out


def test_users_names_stay_text_and_their_data_set_is_not_needed(predict, tmp_path):
    plain, classes = create_noise_dataset((3, 8, 8)), ("=1+1", r"$\nonsense$", "\x1b[31mred")
    data = Dataset("gone", plain.images, plain.labels, classes, plain.test_count)
    store_trial(
        tmp_path / "sweep", data, dataset={"kind": "npz", "path": str(tmp_path / "gone.npz")}
    )
    file = tmp_path / r"$\a$.png"
    Image.fromarray(np.moveaxis(data.images[0], 0, -1)).save(file)
    output = predict(
        tmp_path / "sweep", file, "--format", "csv", "--plot", tmp_path / "prediction.png"
    )
    assert (
        ",0,'=1+1," in output.out
        and "\x1b" not in output.out + predict(tmp_path / "sweep", file).out
    )
    with pytest.raises(UserError, match="name an image"):
        predict(tmp_path / "sweep")


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["x", "--top-k", 0], "--top-k 0: must be 1 or more"),
        (["x", "nine.png", "--index", 1], "a test image or a file"),
        (["y", "nine.png"], "y is not a sweep"),
        (["x", "--trial", "zzz"], "--trial zzz: no such trial"),
        (["x", "--plot", "prediction.doc"], "must end in .png"),
    ],
)
def test_bad_arguments_are_refused_before_any_prediction(predict, capsys, arguments, reason):
    with pytest.raises(UserError, match=reason):
        predict(*arguments)
    assert not capsys.readouterr().out


def test_a_built_in_model_predicts_without_importing_torch_or_pandas(working_directory):
    command = [sys.executable, "-X", "importtime", "-m", "mnist_sweep", "predict", "nine.png"]
    process = subprocess.run(command, cwd=working_directory, capture_output=True, text=True)
    assert "9 - nine" in process.stdout
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "numpy" in modules and modules.isdisjoint(["torch", "pandas"])


@pytest.fixture
def test_csv(tmp_path):
    """An unlabeled pixel CSV of a zero and a nine."""
    pixels = load_sample().images[[-1000, -2]].reshape(2, -1)
    pd.DataFrame(pixels).add_prefix("pixel").to_csv(tmp_path / "test.csv", index=False)
    return tmp_path / "test.csv"


def test_an_unlabeled_pixel_csv_gives_a_prediction_for_each_row(predict, test_csv):
    rows = json.loads(predict("x", test_csv, "--top-k", 1, "--format", "json").out)
    expected = [(f"{test_csv}[0]", "zero"), (f"{test_csv}[1]", "nine")]
    assert [(row["file"], row["name"]) for row in rows] == expected


@pytest.mark.parametrize(
    ("sample_submission", "expected"),
    [(None, "ImageId,Label\n1,0\n2,9\n"), ("id,digit\n0,5\n1,5\n", "id,digit\n0,0\n1,9\n")],
)
def test_a_submission_follows_the_sample_beside_the_data(
    predict, test_csv, sample_submission, expected
):
    if sample_submission:
        test_csv.with_name("sample_submission.csv").write_text(sample_submission)
    predict("x", test_csv, "--submission", test_csv.with_name("mine.csv"))
    assert test_csv.with_name("mine.csv").read_text() == expected


def test_a_blank_image_in_an_archive_is_reported_under_the_archives_name(predict, tmp_path):
    Image.new("L", (40, 40)).save(tmp_path / "blank.png")
    with zipfile.ZipFile(tmp_path / "test.zip", "w") as archive:
        archive.write(tmp_path / "blank.png", "test/1.png")
    stderr = predict("x", tmp_path / "test.zip").err
    assert f"{tmp_path / 'test.zip/test/1.png'}: looks blank" in stderr


def test_a_submission_of_image_files_has_their_names(predict, tmp_path):
    predict("x", "nine.png", "--submission", tmp_path / "mine.csv")
    assert (tmp_path / "mine.csv").read_text() == "ImageId,Label\nnine.png,9\n"
