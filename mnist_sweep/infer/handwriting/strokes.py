"""Selects the strokes of one digit from everything in an image that is darker than the paper."""

import numpy as np
from scipy import ndimage

from mnist_sweep.data.dataset import Array
from mnist_sweep.infer.handwriting import filters, paper, ruling

MIN_DARKNESS = 0.02
MIN_EDGE_GRADIENT = 4  # gray levels over three pixels; a softer edge is a shadow's
MIN_SHAPE_HEIGHT = 12  # pixels; below it, only a close-up can tell a digit from a blot
STRONG_THRESHOLD, WEAK_THRESHOLD = 0.4, 0.15  # as fractions of the strokes' full darkness


def find_digit(gray: Array) -> Array | None:
    """Return a mask of the digit in an image of dark strokes, if there is one.

    The stroke width is unknown, so several are tried, and the mask with the best score is kept.
    """
    darkness_maps = [paper.compute_darkness(gray, size) for size in paper.get_window_sizes(gray)]
    lines = ruling.find_lines(darkness_maps[0], _estimate_noise_floor(darkness_maps[0], 2))
    gradient = filters.compute_gradient(gray)
    min_gradient = max(MIN_EDGE_GRADIENT, 3 * np.percentile(gradient[::5, ::5], 25))
    best_score, best_mask = 0.0, None
    for ruled_darkness in darkness_maps:
        darkness = ruling.erase_lines(ruled_darkness, lines)
        mask, faint_mask = _threshold_darkness(darkness, _estimate_noise_floor(ruled_darkness, 5))
        if not mask.any():
            continue
        components = Components(mask, darkness, gradient)
        is_line = components.touches_border & (components.darkness < lines.max())
        is_sharp = components.gradient >= min_gradient
        selected = components.select_cluster(~components.find_frames() & ~is_line & is_sharp)
        if (score := components.score_selection(selected)) > best_score:
            digit = np.append(False, selected)[components.labels]
            best_score = score
            best_mask = _add_faint_strokes(digit, faint_mask & (lines == 0), darkness, gray)
    return best_mask


def _estimate_noise_floor(darkness: Array, deviation_count: float) -> float:
    values = np.sort(darkness[::5, ::5], axis=None)
    low, median = values[[len(values) // 6, len(values) // 2]]
    return float(median + max(MIN_DARKNESS, deviation_count * (median - low)))


def _threshold_darkness(darkness: Array, noise_floor: float) -> tuple[Array, Array]:
    """Return the strong pixels and the weak ones. Full darkness needs more pixels than a speck."""
    is_marked = darkness > noise_floor
    if not is_marked.any():
        return is_marked, is_marked
    weighted = (darkness * paper.compute_center_weights(darkness.shape))[is_marked]
    darkest = np.argsort(weighted)[-max(darkness.shape) // 3 :]
    full_darkness = np.median(darkness[is_marked][darkest])
    strong = is_marked & (darkness > STRONG_THRESHOLD * full_darkness)
    return strong, is_marked & ~strong & (darkness > WEAK_THRESHOLD * full_darkness)


def _add_faint_strokes(digit: Array, weak_mask: Array, darkness: Array, gray: Array) -> Array:
    """Extend the digit by the weak regions that touch it and are shaped like its own strokes."""
    # The blurred edge of a strong stroke is weak too, but has darker pixels beside it.
    faint = weak_mask & (darkness > 0.5 * filters.apply_dilation(darkness, 5))
    if not faint.any():
        return digit
    components = Components(faint, darkness, filters.compute_gradient(gray))
    labels = components.labels
    neighborhood = filters.apply_dilation(digit, 7)
    adjacent_areas = np.bincount(labels[neighborhood], minlength=labels.max() + 1)[1:]
    digit_width = 2 * digit.sum() / filters.find_boundary(digit).sum()
    # A shadow's mask may be porous, so its holes are filled before its width is tested.
    filled = filters.apply_dilation(faint, 3)
    wide_cores = ~filters.apply_dilation(~filled, int(2 * digit_width + 3) | 1)
    is_wide = np.isin(np.arange(labels.max()) + 1, labels[wide_cores])
    lengths = components.size.max(axis=1)
    contrasts = components.darkness * np.percentile(gray, 90)
    is_stroke = (
        (adjacent_areas > 0)
        & (adjacent_areas < components.area / 3)  # leads away from the digit, and is not its halo
        & (2 * components.area / components.perimeter > digit_width / 2)
        & ~is_wide
        & (lengths > 3 * digit_width)
        & (lengths < 2.5 * max(filters.crop_mask(digit).shape))
        & (components.gradient > contrasts / 2)  # a shadow's edge is softer
    )
    strokes = np.append(False, is_stroke)[labels]
    junctions = weak_mask & neighborhood & filters.apply_dilation(strokes, 7)
    extended: Array = digit | strokes | junctions
    return extended


class Components:
    """The connected components of a mask. Each measurement is an array by component."""

    def __init__(self, mask: Array, darkness: Array, gradient: Array) -> None:
        self.labels, _ = filters.label_components(mask)
        boundary = filters.find_boundary(mask)
        self.points = np.argwhere(boundary)  # (point, yx)
        self.point_components = self.labels[boundary] - 1
        self.perimeter = np.bincount(self.point_components)
        self.area = np.bincount(self.labels[mask] - 1)
        self.darkness = np.bincount(self.labels[mask] - 1, darkness[mask]) / self.area
        self.gradient = self._sum_over_points(gradient[boundary]) / self.perimeter
        center_weights = paper.compute_center_weights(mask.shape)[boundary]
        self.salience = self._sum_over_points(gradient[boundary] * center_weights)

        boxes = ndimage.find_objects(self.labels)
        self.start = np.array([(y.start, x.start) for y, x in boxes])
        self.stop = np.array([(y.stop, x.stop) for y, x in boxes])
        self.size = self.stop - self.start
        self.touches_border = ((self.start == 0) | (self.stop == mask.shape)).any(axis=1)

    def _sum_over_points(self, values: Array) -> Array:
        return np.bincount(self.point_components, values)

    def find_frames(self) -> Array:
        """Return which components run along the image's margin, or are a box around another."""
        is_central = np.abs(2 * self.points / self.labels.shape - 1).max(axis=1) < 0.7
        is_long = (self.size / self.labels.shape > (0.8, 0.6)).any(axis=1)
        is_frame: Array = is_long & (self._sum_over_points(is_central) == 0)
        owners = self.point_components
        positions = (self.points + 0.5 - self.start[owners]) / self.size[owners]  # in their boxes
        box_point_counts = self._sum_over_points(np.abs(2 * positions - 1).max(axis=1) > 0.85)
        for box in np.flatnonzero(box_point_counts > 0.9 * self.perimeter):
            is_inside = ((self.start > self.start[box]) & (self.stop < self.stop[box])).all(axis=1)
            is_frame[box] |= (self.size[is_inside, 0] > self.size[box, 0] / 4).any()
        return is_frame

    def select_cluster(self, is_eligible: Array) -> Array:
        """Select the most salient component, and those whose distance is about their own length."""
        seed = np.argmax(is_eligible * self.salience * np.where(self.touches_border, 0.3, 1))
        selected: Array = is_eligible & (np.arange(len(is_eligible)) == seed)
        is_similar = self.gradient > 0.5 * self.gradient[seed]
        is_similar &= self.touches_border <= self.touches_border[seed]
        while (is_candidate := (is_eligible & is_similar & ~selected)[self.point_components]).any():
            from scipy.spatial import KDTree  # slow to import, and most digits are connected

            digit_points = self.points[selected[self.point_components]]
            max_distance = np.ptp(digit_points, axis=0).max() / 3 + 3
            distances, _ = KDTree(digit_points).query(
                self.points[is_candidate], distance_upper_bound=max_distance
            )
            owners = self.point_components[is_candidate]
            neighbors = owners[distances <= 1.5 * self.size[owners].max(axis=1)]
            if not len(neighbors):
                break
            selected[neighbors] = True
        return selected

    def score_selection(self, selected: Array) -> float:
        """Return a high score for long, thin strokes with sharp edges; 0 for a blot or a dash."""
        if not selected.any():
            return 0
        height, width = np.ptp(self.points[selected[self.point_components]], axis=0) + 1
        stroke_width = 2 * self.area[selected].sum() / self.perimeter[selected].sum()
        if height < width / 3 or MIN_SHAPE_HEIGHT <= height < 2.5 * stroke_width:
            return 0
        gradient = np.average(self.gradient[selected], weights=self.perimeter[selected])
        border_penalty = 0.6 if self.touches_border[selected].any() else 1
        salience = self.salience[selected].sum()
        return float(border_penalty * salience * gradient**2 / stroke_width**0.5)
