"""Synthetic drawings and photographs of a digit. Each scene takes a pen's path and a generator."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

PEN_COLORS = ((25, 25, 30), (35, 50, 150), (185, 40, 45), (30, 110, 60), (70, 70, 75))
PENCIL_COLOR = (135, 135, 138)


def rasterize_path(path, generator, size, height, pen, *, anywhere=False):
    """Return the ink's coverage, from 0 to 1, on a canvas of `size`. Lengths are in pixels."""
    free_space = np.array(size) - height * path.max(axis=(0, 1), initial=0)
    position = generator.uniform(0.12, 0.88, 2) if anywhere else generator.uniform(0.35, 0.65, 2)
    canvas = Image.new("L", size)
    draw = ImageDraw.Draw(canvas)
    for segment in path * height + free_space * position:
        draw.line(segment.ravel().tolist(), 255, max(1, round(pen)))
        for end in segment if pen > 2 else ():
            draw.circle(end.tolist(), pen / 2 - 0.5, 255)
    return np.asarray(canvas, np.float32) / 255


def blend_color(background, color, coverage):
    return background + (np.array(color, np.float32) - background) * coverage[..., None]


def convert_to_image(pixels):
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def create_smooth_noise(generator, size, grain):
    """Return noise of about unit variance, with features `grain` pixels wide."""
    coarse = generator.normal(size=(size[1] // grain + 2, size[0] // grain + 2)).astype(np.float32)
    return np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC))


def simulate_camera(pixels, generator):
    """Light a scene unevenly, blur it, add a sensor's noise, and save it as a JPEG."""
    size = pixels.shape[1::-1]
    light = np.exp(0.12 * create_smooth_noise(generator, size, max(size)))[..., None]
    lit = (
        pixels * light / light.max() * generator.uniform(0.65, 1.05) * generator.uniform(0.9, 1, 3)
    )
    blurred = convert_to_image(lit).filter(ImageFilter.GaussianBlur(generator.uniform(0.4, 1.2)))
    noise = generator.standard_normal((*pixels.shape[:2], 1), np.float32) * generator.uniform(1, 5)
    file = io.BytesIO()
    convert_to_image(np.asarray(blurred) + noise).save(
        file, "JPEG", quality=int(generator.integers(45, 92))
    )
    return Image.open(file)


def create_sheet(generator, color=(235, 232, 225)):
    """Return paper with grain and a few specks, and its size."""
    size = [(640, 480), (480, 640), (540, 540), (800, 450)][generator.integers(4)]
    specks = Image.new("L", size)
    for position in generator.random((generator.integers(8), 2)) * size:
        ImageDraw.Draw(specks).circle(position.tolist(), generator.uniform(0.5, 2), 200)
    paper = np.array(color, np.float32) + 2 * create_smooth_noise(generator, size, 3)[..., None]
    return blend_color(paper, (60, 60, 60), np.asarray(specks, np.float32) / 255), size


def add_pen_stroke(paper, path, generator, heights=(0.25, 0.7), pens=(0.015, 0.06), anywhere=False):
    size = paper.shape[1::-1]
    height = min(size) * generator.uniform(*heights)
    pen = max(2, height * generator.uniform(*pens))
    coverage = rasterize_path(path, generator, size, height, pen, anywhere=anywhere)
    pressure = (0.85 + 0.12 * create_smooth_noise(generator, size, 25)).clip(0, 1)
    return blend_color(paper, PEN_COLORS[generator.integers(len(PEN_COLORS))], coverage * pressure)


def add_ruling(paper, generator, directions):
    """Draw ruled lines with tilt, perspective and a slight curvature."""
    y, x = np.indices(paper.shape[:2], np.float32)
    tilt, spacing, width = (
        generator.uniform(-0.12, 0.12),
        generator.uniform(28, 110),
        generator.uniform(0.8, 1.6),
    )
    color = [(150, 175, 215), (170, 170, 170), (110, 130, 190), (95, 95, 100)][
        generator.integers(4)
    ]
    for along, across, slope in ((x, y, tilt), (y, x, -tilt))[:directions]:
        bend = generator.uniform(0, 2) * np.sin(along / 150)
        position = (across + slope * along + bend) * (1 + generator.uniform(-1e-4, 1e-4) * along)
        distance = np.abs((position + generator.uniform(0, spacing)) % spacing - spacing / 2)
        paper = blend_color(paper, color, (width + 0.3 - distance).clip(0, 1))
    return paper


def render_drawing(path, generator):
    size = tuple(generator.integers(150, 500, 2).tolist())
    height = min(size) * generator.uniform(0.4, 0.85)
    coverage = rasterize_path(path, generator, size, height, height * generator.uniform(0.02, 0.14))
    background, ink = [(255, (0, 0, 0)), (0, (255, 255, 255)), (255, (237, 28, 36))][
        generator.integers(3)
    ]
    return convert_to_image(blend_color(background, ink, coverage))


def render_brush(path, generator):
    """Bold, and up to the edges of the canvas or a little over them."""
    height = generator.uniform(130, 195)
    coverage = rasterize_path(
        path, generator, (200, 200), height, height * generator.uniform(0.1, 0.22)
    )
    return convert_to_image(255 * abs(generator.integers(2) - coverage))


def render_hairline(path, generator):
    coverage = rasterize_path(
        path, generator, (1600, 900), generator.uniform(100, 700), 1, anywhere=True
    )
    return convert_to_image(255 - 255 * coverage)


def render_icon(path, generator):
    side = int(generator.choice([28, 28, 32, 50]))
    coverage = rasterize_path(
        path, generator, (280, 280), generator.uniform(150, 250), generator.uniform(10, 30)
    )
    return convert_to_image(255 * abs(generator.integers(2) - coverage)).resize((side, side))


def render_screenshot(path, generator):
    """A canvas with a frame, in a window with a title bar."""
    coverage = rasterize_path(
        path, generator, (300, 300), generator.uniform(130, 230), generator.uniform(4, 22)
    )
    is_dark = generator.integers(2)
    canvas = np.pad(255 * abs(1 - is_dark - coverage), 2, constant_values=90)
    window = np.pad(canvas, generator.integers(1, 30, (2, 2)), constant_values=235)
    return convert_to_image(
        np.pad(window, ((generator.integers(25), 0), (0, 0)), constant_values=50)
    )


def render_tight_crop(path, generator):
    coverage = rasterize_path(path, generator, (400, 400), 200, generator.uniform(6, 30))
    left, top, right, bottom = convert_to_image(255 * coverage).getbbox()
    margin = int(generator.choice([0, 4]))
    return convert_to_image(250 - 230 * coverage).crop(
        (left - margin, top - margin, right + margin, bottom + margin)
    )


def render_pen(path, generator):
    return simulate_camera(add_pen_stroke(create_sheet(generator)[0], path, generator), generator)


def render_small(path, generator):
    paper = add_pen_stroke(create_sheet(generator)[0], path, generator, (0.07, 0.15), anywhere=True)
    return simulate_camera(paper, generator)


def render_marker(path, generator):
    return simulate_camera(
        add_pen_stroke(create_sheet(generator)[0], path, generator, (0.4, 0.75), (0.12, 0.2)),
        generator,
    )


def render_pencil(path, generator):
    """Faint, grainy and broken."""
    paper, size = create_sheet(generator)
    coverage = rasterize_path(
        path, generator, size, min(size) * generator.uniform(0.3, 0.7), generator.uniform(2, 6)
    )
    grain = (0.75 + 0.25 * create_smooth_noise(generator, size, 2)).clip(0, 1) * (
        create_smooth_noise(generator, size, 6) > -1.1
    )
    return simulate_camera(blend_color(paper, PENCIL_COLOR, coverage * grain), generator)


def render_chalk(path, generator):
    board, size = create_sheet(generator, (45, 65, 55))
    smears = 6 * create_smooth_noise(generator, size, 60)[..., None]
    coverage = rasterize_path(
        path, generator, size, min(size) * generator.uniform(0.3, 0.7), generator.uniform(6, 18)
    )
    grain = (0.7 + 0.25 * create_smooth_noise(generator, size, 3)).clip(0, 1)
    return simulate_camera(
        blend_color(board + smears, (240, 240, 235), coverage * grain), generator
    )


def render_shadow(path, generator):
    paper, size = create_sheet(generator)
    edge = create_smooth_noise(generator, size, 350) * generator.uniform(4, 40)
    shade = 1 - generator.uniform(0.3, 0.55) * (0.5 + edge).clip(0, 1)
    return simulate_camera(add_pen_stroke(paper, path, generator) * shade[..., None], generator)


def render_ruled(path, generator):
    return simulate_camera(
        add_pen_stroke(add_ruling(create_sheet(generator)[0], generator, 1), path, generator),
        generator,
    )


def render_squared(path, generator):
    return simulate_camera(
        add_pen_stroke(add_ruling(create_sheet(generator)[0], generator, 2), path, generator),
        generator,
    )


def render_table(path, generator):
    paper, size = create_sheet(generator)
    paper = add_ruling(paper, generator, generator.choice([0, 0, 1]))
    outline = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    corners = (
        abs(outline - generator.uniform(0.02, 0.2) - generator.uniform(-0.05, 0.05, (4, 2))) * size
    )
    inside = Image.new("1", size)
    ImageDraw.Draw(inside).polygon(corners.ravel().tolist(), 1)
    wood = (
        9
        * create_smooth_noise(generator, (size[0] // 10, size[1]), 4).repeat(10, axis=1)[..., None]
    )
    table = np.array([120, 85, 55]) * generator.uniform(0.3, 1.4) + wood
    paper = add_pen_stroke(paper, path, generator, (0.15, 0.35))
    return simulate_camera(np.where(np.asarray(inside)[..., None], paper, table), generator)


DRAWINGS = (
    render_drawing,
    render_brush,
    render_hairline,
    render_icon,
    render_screenshot,
    render_tight_crop,
)
PHOTOGRAPHS = (
    render_pen,
    render_small,
    render_marker,
    render_pencil,
    render_chalk,
    render_shadow,
    render_ruled,
    render_squared,
    render_table,
)
SCENES = DRAWINGS + PHOTOGRAPHS
