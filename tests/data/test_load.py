"""What holds for every format: detection, archives, limits and the cache."""

import shutil
import tarfile
import zipfile

import numpy as np
import pytest

from mnist_sweep.data import cache, limits
from mnist_sweep.data.dataset import Dataset
from mnist_sweep.data.load import load_dataset, load_trial_data
from mnist_sweep.data.readers import registry
from mnist_sweep.data.readers.base import RawSplit
from mnist_sweep.messages import UserError
from mnist_sweep.spec.dataset import DatasetSpec, NpzSpec
from tests.data import writers
from tests.data.writers import IMAGES, LABELS, WRITERS, assert_refused, load_path, write_file

EXPECTED = Dataset("expected", IMAGES[:, None], LABELS, ("0", "1", "2"), test_count=3)


@pytest.mark.parametrize("format", WRITERS)
def test_the_same_images_have_the_same_fingerprint_in_every_format(format, tmp_path):
    WRITERS[format](tmp_path)
    data = load_path(tmp_path)
    assert (data.format, data.classes) == (format, EXPECTED.classes)
    assert data.fingerprint == EXPECTED.fingerprint


@pytest.mark.parametrize("archive_format", ["zip", "gztar"])
@pytest.mark.parametrize("format", WRITERS)
def test_an_archive_is_read_like_its_directory(format, archive_format, tmp_path, cache_directory):
    write_file(tmp_path / "content/__MACOSX/wrapper/._train.csv", b"\0\5\26\7")
    WRITERS[format](tmp_path / "content/wrapper")
    archive = shutil.make_archive(tmp_path / "digits", archive_format, tmp_path / "content")
    data = load_path(archive)
    assert (data.name, data.fingerprint) == ("digits", EXPECTED.fingerprint)
    assert list(cache_directory.iterdir()) == []


def test_a_path_may_lead_into_an_archive_and_errors_name_it(tmp_path):
    writers.write_idx(tmp_path / "content/good")
    write_file(tmp_path / "content/bad/train.csv", "")
    archive = shutil.make_archive(tmp_path / "both", "zip", tmp_path / "content")
    assert load_path(f"{archive}/good") == EXPECTED
    assert_refused(f"{archive}/bad", f"{tmp_path / 'both.zip/bad/train.csv'}: is empty")
    assert_refused(f"{archive}/other", "has no member other")


def test_an_archive_writes_nothing_outside_its_temporary_directory(tmp_path, cache_directory):
    with tarfile.open(tmp_path / "up.tar", "w") as archive:
        archive.add(write_file(tmp_path / "file", "text"), "../outside.txt")
    with zipfile.ZipFile(tmp_path / "up.zip", "w") as archive:
        archive.writestr("../outside.txt", "text")
    assert_refused(tmp_path / "up.tar", "cannot be unpacked")
    assert_refused(tmp_path / "up.zip", "not in a known format")
    assert list(cache_directory.iterdir()) == []


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz", "a.npz", "a.parquet", "a.txt", "a.csv.gz"])
def test_a_corrupt_or_unknown_file_is_refused_by_name(name, tmp_path):
    (tmp_path / name).write_text("<html>")
    assert_refused(tmp_path / name, f"{name}: ")


@pytest.mark.parametrize("format", WRITERS)
def test_data_past_the_size_limit_is_refused(format, tmp_path, monkeypatch):
    WRITERS[format](tmp_path)
    monkeypatch.setattr(limits, "MAX_DATA_BYTES", 200)
    assert_refused(tmp_path, "exceeds the limit")


@pytest.mark.parametrize("archive_format", ["zip", "gztar"])
def test_the_size_limit_applies_to_the_unpacked_archive(archive_format, tmp_path, monkeypatch):
    write_file(tmp_path / "content/train.csv", "0" * 100_000)
    archive = shutil.make_archive(tmp_path / "small", archive_format, tmp_path / "content")
    monkeypatch.setattr(limits, "MAX_DATA_BYTES", 10_000)
    assert_refused(archive, "unpacked: exceeds the limit")


def test_a_new_format_needs_one_reader_and_one_registration(tmp_path, monkeypatch):
    class NpyReader:
        name = description = "npy"

        def can_read(self, path):
            return path.suffix == ".npy"

        def read_splits(self, path, spec):
            return {"train": RawSplit(str(path), np.load(path), LABELS)}

    monkeypatch.setattr(registry, "READERS", [NpyReader(), *registry.READERS])
    np.save(tmp_path / "mine.npy", IMAGES / 255)
    np.testing.assert_array_equal(load_path(tmp_path / "mine.npy").images, EXPECTED.images)


def test_sweeps_and_submissions_in_the_data_directory_are_not_data(tmp_path):
    writers.write_image_directory(tmp_path)
    write_file(tmp_path / "multirun/x/results.csv", "")
    write_file(tmp_path / "my_submission.csv", "")
    assert load_path(tmp_path) == EXPECTED


def test_an_error_names_another_format_that_the_directory_has(tmp_path):
    writers.write_image_directory(tmp_path)
    np.savez(tmp_path / "features.npz", embeddings=np.zeros(3))
    assert_refused(tmp_path, "(or choose dataset.format=folder)")
    assert load_path(tmp_path, format="folder") == EXPECTED


@pytest.mark.parametrize(
    ("path", "message"), [(None, "needs dataset.path"), ("absent", "no such file")]
)
def test_a_missing_path_is_refused(path, message):
    with pytest.raises(UserError, match=message):
        load_dataset(NpzSpec(path=path))


def test_changed_data_is_not_trained_on():
    with pytest.raises(UserError, match="mnist_5k has changed since this sweep began"):
        load_trial_data(DatasetSpec("mnist_5k"), EXPECTED.fingerprint)


class TestCache:
    @pytest.fixture(autouse=True)
    def cache_small_data(self, monkeypatch):
        monkeypatch.setattr(cache, "MIN_SOURCE_BYTES", 0)

    def test_a_second_load_uses_no_reader_and_gives_the_same_data_set(self, tmp_path, monkeypatch):
        writers.write_image_directory(tmp_path)
        write_file(tmp_path / "train/preview.png", "")
        first = load_path(tmp_path)
        monkeypatch.setattr(registry, "READERS", [])
        second = load_path(tmp_path)
        assert first.notices
        np.testing.assert_equal(vars(second), vars(first))

    @pytest.mark.parametrize("name", ["images/train/0.png", "test.csv", "val.csv"])
    def test_a_change_to_any_file_of_the_data_set_is_seen(self, name, tmp_path):
        writers.write_label_csv(tmp_path)
        first = load_path(tmp_path / "train.csv")
        image = writers.encode_image(IMAGES[0] * 0)
        write_file(tmp_path / name, image if name.endswith("png") else "images/test/0.png,2\n")
        assert load_path(tmp_path / "train.csv") != first

    def test_options_have_separate_entries(self, tmp_path):
        writers.write_npz(tmp_path)
        assert [load_path(tmp_path, size=size).images.shape[2] for size in (None, 8)] == [5, 8]

    def test_a_corrupt_entry_is_replaced(self, tmp_path, cache_directory):
        writers.write_npz(tmp_path)
        load_path(tmp_path)
        [entry] = cache_directory.iterdir()
        entry.write_bytes(entry.read_bytes()[:-5] + bytes(5))
        np.testing.assert_array_equal(load_path(tmp_path).images, EXPECTED.images)

    def test_old_entries_are_deleted(self, tmp_path, cache_directory, monkeypatch):
        monkeypatch.setattr(cache, "MAX_ENTRY_COUNT", 2)
        writers.write_npz(tmp_path)
        for size in 4, 5, 6:
            load_path(tmp_path, size=size)
        assert len(list(cache_directory.iterdir())) == 2
