import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

from benchmarks.handwriting import pen_paths, scenes
from benchmarks.handwriting.accuracy import FULL_COUNTS, SKETCHED, TRACED, measure_accuracy
from mnist_sweep.infer.handwriting.preprocess import preprocess_digit
from tests.infer.stored_trials import store_trial
from tests.specs import adam, cnn, load_sample

NO_STROKES = np.zeros((0, 2, 2))


def compute_similarity(first, second):
    blurred = [ndimage.gaussian_filter(image / 255, 1).ravel() for image in (first, second)]
    return np.corrcoef(blurred)[0, 1]


@pytest.mark.integration
def test_a_small_cnn_reads_preprocessed_images_and_not_resized_ones(tmp_path):
    model = cnn(channels=[12, 24], kernel=5, padding=0, hidden=[64])
    trial = store_trial(tmp_path, model=model, optimizer=adam(lr=0.003), batch_size=50, epochs=4)
    results = measure_accuracy(tmp_path, {TRACED: 7, SKETCHED: 3})
    assert results.preprocessed.mean() > trial.metrics["test_acc"] - 0.05
    assert max(results.resized.mean(), results.inverted.mean()) < 0.4


@pytest.mark.slow
@pytest.mark.needs_data("mnist")
def test_lenet_reads_95_in_100_unseen_images(sweep_in, tmp_path):
    sweep_in(tmp_path, "recipe=lenet", "dataset=mnist")
    results = measure_accuracy(tmp_path, FULL_COUNTS)
    assert results.preprocessed.mean() >= 0.95


@pytest.mark.parametrize("scene", scenes.SCENES)
def test_a_digit_comes_out_as_large_central_and_bold_as_mnists(scene):
    generator = np.random.default_rng(1)
    digit = preprocess_digit(scene(pen_paths.sketch_digit(3, generator), generator))
    assert digit.shape == (28, 28) and digit.dtype == np.uint8
    assert 19 <= (digit > 127).any(axis=1).sum() <= 21
    assert ndimage.center_of_mass(digit) == pytest.approx((14, 14), abs=0.5)
    threes = load_sample().images[load_sample().labels == 3].sum(axis=(1, 2, 3))
    assert np.percentile(threes, 5) < digit.sum() < np.percentile(threes, 95)


def test_an_image_in_mnists_form_is_kept_pixel_for_pixel_even_if_inverted():
    for (image,) in load_sample().images[-1000::4]:
        assert np.array_equal(preprocess_digit(Image.fromarray(image)), image)
        assert np.array_equal(preprocess_digit(Image.fromarray(~image)), image)


def test_a_digit_of_mnists_size_that_is_off_center_is_centered():
    (image,) = load_sample().images[-1]
    assert (
        compute_similarity(preprocess_digit(Image.fromarray(np.roll(image, 5, axis=1))), image)
        > 0.9
    )


def test_the_boldest_digits_survive_being_enlarged():
    images = load_sample().images[:, 0]
    for image in images[np.argsort(images.sum(axis=(1, 2)))[-15:]]:
        for variant in image, ~image:
            assert (
                compute_similarity(
                    preprocess_digit(Image.fromarray(variant).resize((112, 112))), image
                )
                > 0.8
            )


def test_a_tiny_digit_is_found_in_twelve_megapixels():
    (image,) = load_sample().images[-1]
    photo = Image.new("L", (4000, 3000), 255)
    photo.paste(Image.fromarray(~image).resize((70, 70)), (3300, 400))
    assert compute_similarity(preprocess_digit(photo), image) > 0.9


@pytest.mark.parametrize("digit", range(10))
def test_a_digit_of_8_pixels_in_a_28_pixel_image_is_found(digit):
    small, large = Image.new("L", (28, 28), 255), Image.new("L", (280, 280), 255)
    ImageDraw.Draw(small).text((9, 6), str(digit), fill=0, font_size=10)
    ImageDraw.Draw(large).text((90, 60), str(digit), fill=0, font_size=100)
    assert compute_similarity(preprocess_digit(small), preprocess_digit(large)) > 0.8


@pytest.mark.parametrize("width", [5, 16])
def test_the_fainter_half_of_a_connected_stroke_is_kept(width):
    def draw_five(upper_level):
        image = Image.new("L", (130, 170), 255)
        draw = ImageDraw.Draw(image)
        draw.line([(129, 25), (50, 25), (42, 75), (85, 80)], upper_level, width, "curve")
        draw.line([(85, 80), (100, 115), (80, 148), (25, 140)], 80, width, "curve")
        return preprocess_digit(image)

    assert compute_similarity(draw_five(195), draw_five(80)) > 0.97


def test_the_faint_bar_of_a_tightly_cropped_seven_is_kept():
    def draw_seven(bar_level):
        image = Image.new("L", (100, 130), 255)
        ImageDraw.Draw(image).line([(12, 14), (85, 14)], bar_level, 10)
        ImageDraw.Draw(image).line([(85, 10), (40, 122)], 0, 10)
        return preprocess_digit(image)

    assert compute_similarity(draw_seven(200), draw_seven(0)) > 0.97


def test_specks_are_dropped_and_a_fives_loose_bar_is_kept():
    body, bar = [(80, 60), (75, 110), (140, 130), (130, 190), (70, 185)], [(105, 55), (170, 50)]
    image = Image.new("L", (300, 300), 255)
    ImageDraw.Draw(image).line(body, 0, 5)
    without_bar = preprocess_digit(image)
    ImageDraw.Draw(image).line(bar, 0, 5)
    clean = preprocess_digit(image)
    for speck in (30, 250), (260, 40), (100, 150):
        ImageDraw.Draw(image).circle(speck, 2, 0)
    assert (
        compute_similarity(preprocess_digit(image), clean)
        > 0.99
        > 0.9
        > compute_similarity(without_bar, clean)
    )


def test_the_box_of_a_form_is_no_part_of_the_digit():
    (image,) = load_sample().images[-1]
    form = Image.new("L", (600, 400), 255)
    form.paste(Image.fromarray(~image).resize((200, 200)), (200, 100))
    ImageDraw.Draw(form).rectangle((190, 90, 410, 310), outline=0, width=3)
    assert compute_similarity(preprocess_digit(form), image) > 0.9


@pytest.mark.integration
@pytest.mark.parametrize(
    "scene",
    [
        scenes.render_screenshot,
        scenes.render_pen,
        scenes.render_chalk,
        scenes.render_ruled,
        scenes.render_table,
    ],
)
def test_paper_without_strokes_is_blank(scene):
    generator = np.random.default_rng(2)
    assert [preprocess_digit(scene(NO_STROKES, generator)) for _ in range(3)] == [None] * 3


@pytest.mark.parametrize("size", [(1, 1), (28, 28), (3000, 1), (2, 900), (5, 4)])
@pytest.mark.parametrize("gray", [0, 128, 255])
def test_one_color_is_blank_at_any_size(size, gray):
    assert preprocess_digit(Image.new("L", size, gray)) is None


@pytest.mark.parametrize("side", [28, 100, 600])
def test_pure_noise_is_blank(side):
    noise = np.random.default_rng(0).integers(0, 256, (side, side), np.uint8)
    assert preprocess_digit(Image.fromarray(noise)) is None
