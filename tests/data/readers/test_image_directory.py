import numpy as np
import pytest
from PIL import Image

from mnist_sweep.data import decoding
from mnist_sweep.data.dataset import Dataset
from mnist_sweep.data.load import load_trial_data
from mnist_sweep.spec.dataset import ImageDirectorySpec
from tests.data.writers import assert_refused, encode_image, load_path, write_file


@pytest.fixture
def root(tmp_path):
    return tmp_path / "my images"


def write_images(root, *names, color=100, size=(8, 6), mode="L"):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        image = Image.new("RGB" if isinstance(color, tuple) else "L", size, color)
        image.convert(mode).save(root / name)


def write_dim_and_bright(root, values, dtype):
    for name, value in zip(("a_dim", "b_bright"), values, strict=True):
        write_file(root / name / "1.tif", encode_image(np.full((4, 4), value, dtype), "TIFF"))


def test_each_directory_is_a_class_in_natural_order(root):
    for name in "10", "2", "1":
        write_images(root, f"{name}/a.png", f"{name}/more/b.png", color=int(name))
    data = load_path(root)
    assert (data.name, data.classes, data.test_count) == ("my images", ("1", "2", "10"), 0)
    assert data.images.shape == (6, 1, 6, 8)
    assert data.images[:, 0, 0, 0].tolist() == [1, 1, 2, 2, 10, 10]
    assert data.labels.tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    "directories",
    [("Training", "valid", "test"), ("seg_train/seg_train", "seg_val", "seg_test/seg_test")],
)
def test_splits_are_found_under_the_usual_names_and_may_lack_a_class(root, directories):
    train, val, test = directories
    write_images(root, f"{train}/a/1.png", f"{train}/b/1.png", f"{val}/b/1.png")
    write_images(root, f"{test}/a/1.png", f"{test}/b/1.png")
    data = load_path(root)
    assert (data.labels.tolist(), data.supplied_val_count, data.test_count) == (
        [0, 1, 1, 0, 1],
        1,
        2,
    )


def test_a_class_may_be_named_train(root):
    write_images(root, "bus/1.png", "train/1.png")
    assert load_path(root).classes == ("bus", "train")


def test_an_unlabeled_test_directory_is_reported_and_left_out(root, capsys):
    write_images(root, "train/a/1.png", "train/b/1.png", "test/1.png")
    assert load_path(root).test_count == 0
    assert "test has no labels" in capsys.readouterr().err


def test_nested_classes_are_refused_with_the_directory_to_use(root):
    write_images(root, "images/a/1.png", "images/b/1.png", "examples/1.png")
    assert_refused(root, f"set dataset.path={root / 'images'};")
    assert load_path(root / "images").classes == ("a", "b")


def test_a_stored_trial_and_merge_subdirectories_read_nested_directories_as_one_class(root):
    write_images(root, "cat/indoor/1.png", "cat/outdoor/1.png", "dog/1.png")
    data = load_path(root, merge_subdirectories=True)
    assert data.classes == ("cat", "dog")
    assert load_trial_data(ImageDirectorySpec(path=str(root)), data.fingerprint) == data


def test_mixed_formats_modes_and_sizes_get_one_shape(root, capsys):
    write_images(root, "a/1.JPG", "a/2.bmp", "a/3.gif", "a/4.tif", size=(100, 70))
    for mode in "RGB", "RGBA", "LA", "P":
        write_images(root, f"b/{mode}.png", mode=mode)
    images = load_path(root).images
    assert (images.shape, images.min(), images.max()) == ((8, 1, 32, 32), 100, 100)
    assert "resized to 32x32" in capsys.readouterr().err
    assert load_path(root, size=12).images.shape == (8, 1, 12, 12)


def test_one_color_image_makes_the_data_set_rgb(root):
    write_images(root, "a/1.png")
    write_images(root, "b/1.png", color=(1, 2, 3), mode="RGB")
    assert load_path(root).images[:, :, 0, 0].tolist() == [[100, 100, 100], [1, 2, 3]]


def test_heic_photos_are_decoded(root):
    import pillow_heif

    write_images(root, "a/1.png", size=(64, 64))
    (root / "b").mkdir()
    pillow_heif.from_pillow(Image.new("RGB", (64, 64), (200, 50, 10))).save(root / "b/IMG_1.HEIC")
    assert load_path(root).images[1, :, 9, 9].tolist() == pytest.approx([200, 50, 10], abs=4)


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ((250, 4000), np.uint16, [16, 249]),
        ((257, 65535), np.uint16, [1, 255]),
        ((10, 200), np.uint16, [10, 200]),
        ((0.2, 0.8), np.float32, [51, 204]),
        ((0.8, 4), np.float32, [51, 255]),
    ],
)
def test_16_bit_and_float_images_share_one_scale(root, values, dtype, expected):
    write_dim_and_bright(root, values, dtype)
    assert load_path(root).images[:, 0, 0, 0].tolist() == expected


def test_a_nan_changes_only_its_own_pixel(root, capsys):
    write_dim_and_bright(root, (0.2, [np.nan, 0.8, 0.8, np.inf]), np.float32)
    assert load_path(root).images[1, 0, 0].tolist() == [0, 204, 204, 255]
    assert "NaN pixels are clipped in 1 image" in capsys.readouterr().err


def test_a_trial_of_format_1_keeps_its_scale_for_each_file(root):
    write_dim_and_bright(root, (250, 4000), np.uint16)
    images = np.array([250, 16], np.uint8).repeat(16).reshape(2, 1, 4, 4)
    stored = Dataset("stored", images, np.arange(2), ("a_dim", "b_bright"), 0)
    assert load_trial_data(ImageDirectorySpec(path=str(root)), stored.fingerprint) == stored


def test_hidden_and_unrelated_files_are_skipped(root, capsys):
    write_images(root, "a/1.png", "b/1.png", "a/.thumbs/1.png", "__MACOSX/a/1.png", "preview.png")
    for name in ".DS_Store", "README", "a/._1.png", "a/Thumbs.db", "b/desktop.ini", "notes.csv":
        (root / name).write_text("?")
    assert load_path(root).labels.tolist() == [0, 1]
    assert f"no class directory left out, such as {root / 'preview.png'}" in capsys.readouterr().err


def test_slow_decoding_reports_progress(root, monkeypatch, capsys):
    monkeypatch.setattr(decoding, "PROGRESS_INTERVAL_SECONDS", 0)
    write_images(root, "a/1.png", "b/1.png")
    load_path(root)
    assert "Decoded 1 of 2 images" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("names", "location", "message"),
    [
        (["1.png"], "", "has no labels; give each class a directory"),
        (["a/1.png"], "", "has only the class a"),
        (["a/1.png", "b/.1.png"], "b", "has no images"),
        (["train/cat/1.png", "train/b/1.png", "val/cats/1.png"], "val", "has the class cats"),
        (["train/a/1.png", "extra/a/1.png"], "extra", "expected only train/, val/ and test/"),
        (["test/a/1.png"], "test", "is a test split, and there is no training split"),
    ],
)
def test_an_ambiguous_layout_is_refused_with_its_location(root, names, location, message):
    write_images(root, *names)
    assert_refused(root, f"{root / location}: {message}")


def test_a_corrupt_image_is_named(root):
    write_images(root, "a/1.png", "b/1.png")
    (root / "b/2.jpg").write_text("<html>")
    assert_refused(root, "2.jpg: not an image")
