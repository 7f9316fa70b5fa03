"""The path of a pen that writes a digit: segments (segment, end, xy), one unit long or high."""

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont
from scipy import interpolate, ndimage

# For each digit, its strokes as control points on a grid of 10 x 10, each written as "xy".
POLYLINES = (
    "40 22 15 28 49 68 75 62 40",
    "50 54 49",
    "12 30 51 63 46 19|19 49 79",
    "11 40 62 53 34|34 66 58 39 18",
    "20 13 15|15 45 75|60 65 59",
    "20 22 14|14 44 66 58 39 18|20 40 70",
    "60 32 16 39 68 65 45 17",
    "10 40 70|70 54 39",
    "61 40 21 33 56 68 49 28 36 53 61",
    "61 40 21 13 34 53 61|61 65 59",
)
FONTS = ("DejaVu Sans", "DejaVu Serif", "STIXGeneral", "cmss10", "cmr10")  # matplotlib's own


def trace_digit(image):
    """Return the center line of a digit that is light on black, (y, x)."""
    large = Image.fromarray(image).resize((84, 84), Image.Resampling.BICUBIC)
    line = _skeletonize(ndimage.gaussian_filter(np.asarray(large), 1.5) > 100)
    for _ in range(3):  # thinning leaves short spurs
        line &= ndimage.convolve(line.astype(int), np.ones((3, 3), int)) > 2
    points = np.argwhere(line)
    steps = np.array([(0, 1), (1, -1), (1, 0), (1, 1)])
    ends = points[:, None] + steps
    start, step = np.nonzero(np.pad(line, 1)[tuple((ends + 1).transpose(2, 0, 1))])
    return _normalize_path(np.stack([points[start], ends[start, step]], axis=1)[..., ::-1])


def sketch_digit(digit, generator):
    """Return a digit as it is drawn with a mouse."""
    segments = []
    slant = np.array([[generator.uniform(0.8, 1.2), 0], [generator.uniform(-0.25, 0.1), 1]])
    jitter = generator.normal(0, 0.25, (10, 10, 2))
    for stroke in POLYLINES[digit].split("|"):
        x, y = np.array([[int(character) for character in point] for point in stroke.split()]).T
        points = (np.stack([x, y], axis=1) + jitter[x, y]) @ slant
        curve = interpolate.CubicSpline(np.linspace(0, 1, len(points)), points)
        path = curve(np.linspace(0, 1, 30))
        segments.append(np.stack([path[:-1], path[1:]], axis=1))
    return _normalize_path(np.concatenate(segments))


def typeset_digit(digit, generator):
    font = ImageFont.truetype(font_manager.findfont(str(generator.choice(FONTS))), 80)
    image = Image.new("L", (84, 84))
    ImageDraw.Draw(image).text((42, 42), str(digit), 255, font, "mm", stroke_width=1)
    return trace_digit(np.asarray(image))


def _normalize_path(segments):
    shifted = segments - segments.min(axis=(0, 1))
    return shifted / shifted.max()


def _skeletonize(shape):
    """Reduce a shape to lines of one pixel, by hit-or-miss thinning."""
    side = np.array([[0, 0, 0], [2, 1, 2], [1, 1, 1]])  # 2 is either
    corner = np.array([[2, 0, 0], [1, 1, 0], [2, 1, 2]])
    patterns = [
        np.rot90(pattern, rotation_count)
        for rotation_count in range(4)
        for pattern in (side, corner)
    ]
    while True:
        previous = shape
        for pattern in patterns:
            shape = shape & ~ndimage.binary_hit_or_miss(shape, pattern == 1, pattern == 0)
        if (shape == previous).all():
            return shape
