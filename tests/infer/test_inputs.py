import dataclasses

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from mnist_sweep.infer.inputs import load_test_image, read_image
from mnist_sweep.messages import UserError
from tests.specs import create_noise_dataset, create_spec, load_sample


@pytest.fixture(scope="module")
def spec():
    return create_spec(load_sample())


@pytest.fixture(scope="module")
def drawing():
    return Image.fromarray(~load_sample().images[-300, 0]).resize((210, 180))


def make_transparent(image, color):
    layer = Image.new("RGBA", image.size, color)
    layer.putalpha(Image.fromarray(~np.asarray(image)))
    return layer


def save_rotated(image, file):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # rotate 90 degrees clockwise to display
    image.resize((4200, 3600), 0).rotate(90, expand=True).save(file, "JPEG", exif=exif)


WRITERS = {
    "phone.jpg": save_rotated,
    "black on transparent.png": lambda image, file: make_transparent(image, "black").save(file),
    "white on transparent.png": lambda image, file: make_transparent(image, "white").save(file),
    "gray and alpha.png": lambda image, file: (
        make_transparent(image, "navy").convert("LA").save(file)
    ),
    "palette.gif": lambda image, file: image.convert("RGB").quantize(8).save(file),
    "two tones.bmp": lambda image, file: image.convert("1", dither=0).save(file),
    "16 bits.png": lambda image, file: Image.fromarray(np.uint16(257) * image).save(file),
    "floats.tiff": lambda image, file: Image.fromarray(image / np.float32(255)).save(file),
    "cmyk.jpg": lambda image, file: image.convert("CMYK").save(file),
    "phone.heic": lambda image, file: pillow_heif.from_pillow(image.convert("RGB")).save(file),
    "lossy.webp": lambda image, file: image.save(file),
    "really a jpeg.png": lambda image, file: image.save(file, "JPEG"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_drawing_gives_the_same_image_however_it_is_saved(spec, drawing, name, tmp_path):
    drawing.save(tmp_path / "plain.png")
    WRITERS[name](drawing, tmp_path / name)
    plain, other = (read_image(spec, tmp_path / file).ravel() for file in ("plain.png", name))
    assert np.corrcoef(plain, other)[0, 1] > 0.97


@pytest.mark.parametrize("format_name", ["PNG", "JPEG", "GIF", "TIFF", "BMP", "WEBP"])
def test_a_corrupt_file_is_read_or_refused_by_name(spec, drawing, format_name, tmp_path):
    file, random = tmp_path / "corrupt", np.random.default_rng(0)
    drawing.resize((30, 30)).save(file, format_name)
    content = np.fromfile(file, np.uint8)
    for end in 0, 20, len(content) // 2:
        content[:end].tofile(file)
        with pytest.raises(UserError, match="corrupt: "):
            read_image(spec, file)
    for position in random.integers(100, size=10):
        np.where(np.arange(len(content)) == position, ~content, content).tofile(file)
        try:
            assert read_image(spec, file).shape == (1, 28, 28)
        except UserError as error:
            assert str(error).startswith(f"{file}: ")


def test_other_data_sets_get_a_plain_resize(tmp_path):
    spec = create_spec(create_noise_dataset((3, 6, 8)), dataset={"kind": "npz"})
    Image.new("RGB", (50, 70), (10, 20, 30)).save(tmp_path / "flat.png")
    image = read_image(spec, tmp_path / "flat.png")
    assert image.shape == (3, 6, 8) and (image.T == (10, 20, 30)).all()


def test_a_16_bit_image_gets_the_scale_of_the_training_data(tmp_path):
    spec = create_spec(
        dataclasses.replace(create_noise_dataset(), white_level=4095), dataset={"kind": "npz"}
    )
    Image.fromarray(np.full((8, 8), 161, np.uint16)).save(tmp_path / "dim.png")
    assert read_image(spec, tmp_path / "dim.png").max() == 10


def test_an_index_counts_within_the_test_set(spec):
    found = load_test_image(spec, 999)
    assert found.label == 9 and np.array_equal(found.image, load_sample().images[-1])


@pytest.mark.parametrize("index", [-1, 1000])
def test_an_index_outside_the_test_set_is_refused(spec, index):
    with pytest.raises(UserError, match=f"--index {index}: .* from 0 to 999"):
        load_test_image(spec, index)
