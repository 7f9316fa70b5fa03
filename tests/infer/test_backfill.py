import shutil
from pathlib import Path

import pytest

from mnist_sweep.analysis.ranking import rank_settings
from mnist_sweep.analysis.results import Results
from mnist_sweep.infer.backfill import open_results
from mnist_sweep.store.sweep_store import SweepStore

FIXTURES = Path(__file__).parents[1] / "store"


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(FIXTURES / "format_1", tmp_path / "old")


@pytest.fixture
def arrays(tmp_path):
    """A sweep with a custom model, whose stored data path is rewritten to a copy of the file."""
    root = shutil.copytree(FIXTURES / "format_1_options", tmp_path / "options")
    for path in root.glob("multirun/arrays/**/*.json"):
        path.write_text(path.read_text().replace("/tmp/example", root.as_posix()))
    return root / "multirun/arrays"


def get_coverages(results, **values):
    settings = [x for ranking in rank_settings(results) for x in ranking.ranked_settings]
    selected = [x for x in settings if all(x.values[key] == y for key, y in values.items())]
    return {"images" in setting.estimate_metric("val_acc").coverage for setting in selected}


def test_predictions_are_computed_once_and_agree_with_the_recorded_accuracy(directory):
    assert get_coverages(Results.open([directory])) == {False}
    open_results([directory])
    (ranking,) = rank_settings(Results.open([directory]))
    for setting in ranking.ranked_settings:
        sample = setting.get_sample("val_acc")
        for seed, recorded in sample.scores.items():
            assert sample.load_image_values(seed).mean() == pytest.approx(recorded, abs=0.003)
        assert 0 < setting.compute_mean("test_macro_f1") < 1


def test_a_locked_directory_is_not_written(directory):
    with SweepStore(directory).acquire_lock():
        assert get_coverages(open_results([directory])) == {True}
    assert not list(directory.glob("trials/*/predictions.safetensors"))


def test_weights_that_do_not_reproduce_a_score_are_not_used(directory, capsys):
    store = SweepStore(directory)
    (record,) = (x for x in store.load_records() if x.settings["model"] == "linear")
    store.save_weights(
        record.id, {name: 0 * x for name, x in store.load_weights(record.id).items()}
    )
    assert get_coverages(open_results([directory]), model="linear") == {False}
    assert "do not reproduce" in capsys.readouterr().err


def test_stored_code_runs_only_with_consent(arrays, capsys):
    assert get_coverages(open_results([arrays]), model="gated") == {False}
    assert "--allow-code" in capsys.readouterr().err
    assert get_coverages(open_results([arrays], allow_code=True), model="gated") == {True}


def test_without_the_data_the_intervals_cover_seeds_only(arrays, capsys):
    (arrays.parents[1] / "bars.npz").unlink()
    assert get_coverages(open_results([arrays])) == {False}
    assert "cover seeds only" in capsys.readouterr().err
