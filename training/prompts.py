"""Prompts as users of varied care draw them on one slice."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.graph import route_through_array

type Mask = NDArray[np.bool_]
type Depth = NDArray[np.float64]

OBJECT, BACKGROUND, ENCLOSURE = range(3)
FIRST_PROMPTS = {
    "click": 0.33,
    "stroke": 0.13,
    "loop": 0.38,
    "fill": 0.05,
    "lasso": 0.06,
    "box": 0.05,
}


def draw_prompts(
    truths: Mask, predictions: Mask, styles: NDArray[np.str_], is_first: bool, seed: int
) -> Mask:
    """Return prompts (batch, 3, y, x) that correct `predictions` on one slice of each image."""
    generator = np.random.default_rng(seed)
    prompts = np.zeros((len(truths), 3, *truths.shape[1:]), bool)
    for prompt, truth, prediction, style in zip(prompts, truths, predictions, styles, strict=True):
        user = User(generator, truth.shape)
        if is_first and truth.any():
            user.mark_object(prompt, truth, style)
        elif (truth != prediction).any():
            user.correct_error(prompt, truth, prediction, style)
    return prompts


class User:
    """One interaction, with a random brush size and degree of care."""

    def __init__(self, generator: np.random.Generator, shape: tuple[int, ...]) -> None:
        self.generator, self.shape = generator, shape
        self.brush_radius = np.exp(generator.uniform(np.log(0.5), np.log(min(3.2, shape[0] / 20))))
        self.sloppiness = generator.uniform(0, 1) * (generator.random() < 0.4)

    def mark_object(self, prompt: Mask, truth: Mask, style: str) -> None:
        depth = self._select_component([truth])[1]
        if style == "fill":
            prompt[OBJECT] = truth
        elif style == "box":
            window = ndimage.find_objects(truth.astype(np.uint8))[0]
            sizes = [[axis.stop - axis.start] for axis in window]
            margins = self.generator.uniform(-0.02, 0.15, (2, 2)) * sizes
            prompt[ENCLOSURE][
                *(
                    slice(max(0, round(axis.start - before)), round(axis.stop + after))
                    for axis, (before, after) in zip(window, margins, strict=True)
                )
            ] = True
        elif style == "lasso":
            margin = max(2, depth.max()) * self.generator.uniform(0.05, 0.5)
            prompt[ENCLOSURE] = self._surround_region(truth, margin)
        else:
            prompt[OBJECT] = (
                self._draw_click(depth) if style == "click" else self._draw_stroke(depth)
            )
        if style == "loop":
            prompt[BACKGROUND] = self._draw_loop(depth, truth)

    def correct_error(self, prompt: Mask, truth: Mask, prediction: Mask, style: str) -> None:
        channel, depth = self._select_component([truth & ~prediction, prediction & ~truth])
        if style == "fill" and self.generator.random() < 0.5:
            prompt[OBJECT] = truth
        elif self.generator.random() < (0.92 if style == "click" else 0.12):
            prompt[channel] = self._draw_click(depth)
        else:
            prompt[channel] = self._draw_stroke(depth)

    def _select_component(self, masks: list[Mask]) -> tuple[int, Depth]:
        """Return the index of the mask with the most salient component, and that one's depth."""
        candidates = []
        for mask in masks:
            depth = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
            components = ndimage.label(mask)[0]
            salience = np.bincount(components.ravel(), depth.ravel())
            salience = salience * np.exp(
                self.generator.normal(0, 0.1 + self.sloppiness, len(salience))
            )
            candidates.append((salience.max(), depth * (components == salience.argmax())))
        index = int(np.argmax([salience for salience, _ in candidates]))
        return index, candidates[index][1]

    def _draw_smooth_noise(self) -> Depth:
        rows, columns = (
            np.cos(np.outer(np.linspace(0, np.pi, size), np.arange(5))) for size in self.shape
        )
        return rows @ self.generator.normal(0, 0.35, (5, 5)) @ columns.T

    def _apply_brush(self, path: Mask, depth: Depth, radius: float) -> Mask:
        margin = self.generator.uniform(0, 2)
        return path | ((ndimage.distance_transform_edt(~path) <= radius) & (depth > margin))

    def _draw_click(self, depth: Depth) -> Mask:
        score = depth ** (1 - 0.8 * self.sloppiness) * np.exp(
            self.sloppiness * self._draw_smooth_noise()
        )
        path = np.zeros(self.shape, bool)
        path.flat[(score * (depth > 0)).argmax()] = True
        return self._apply_brush(path, depth, 1.6 * self.brush_radius)

    def _draw_stroke(self, depth: Depth) -> Mask:
        """Draw part of a path between two distant points of the region's core."""
        core = depth >= depth.max() * self.generator.uniform(0.2, 0.65)
        components = ndimage.label(core, np.ones((3, 3)))[0]
        points = np.argwhere(components == components.flat[depth.argmax()])
        ends = [points[self.generator.integers(len(points))]]
        for _ in range(2):
            distance = np.hypot(*(points - ends[-1]).T)
            ends.append(
                points[
                    (distance * (1 - self.sloppiness * self.generator.random(len(points)))).argmax()
                ]
            )
        preference = depth ** (2 - 2 * self.sloppiness) * np.exp(
            2 * self.sloppiness * self._draw_smooth_noise()
        )
        costs = np.where(depth > 0, 1 / (preference + 1e-9), -1)
        route = np.array(route_through_array(costs, *ends[1:])[0])
        trims = self.generator.uniform(0, 0.17 + 0.3 * self.sloppiness, 2) * len(route)
        path = np.zeros(self.shape, bool)
        path[*route[int(trims[0]) : len(route) - int(trims[1])].T] = True
        return self._apply_brush(path, depth, self.brush_radius)

    def _surround_region(self, region: Mask, margin: float) -> Mask:
        margins = margin * np.exp(self.generator.uniform(0.1, 0.7) * self._draw_smooth_noise())
        return ndimage.binary_fill_holes(ndimage.distance_transform_edt(~region) < margins + 0.5)

    def _draw_loop(self, depth: Depth, truth: Mask) -> Mask:
        """Draw a background loop, or arcs of one, at an uneven distance around the region."""
        margin = self.generator.uniform(2, 5) * max(1, self.brush_radius) + max(
            3, depth.max()
        ) * self.generator.uniform(0.15, 1.2)
        outside = ndimage.distance_transform_edt(depth == 0)
        inside = outside < margin * np.exp(
            self.generator.uniform(0.1, 0.6) * self._draw_smooth_noise()
        )
        inside = ndimage.binary_fill_holes(inside) if self.generator.random() < 0.4 else inside
        padded = np.pad(inside, 1, constant_values=self.generator.random() < 0.4)
        padded[0, 0] = False
        width = max(1, 1.5 * self.brush_radius)
        loop = inside & (ndimage.distance_transform_edt(padded)[1:-1, 1:-1] <= width)
        if self.generator.random() < 0.25:
            loop &= self._draw_smooth_noise() > self.generator.uniform(-0.5, 0.7)
        return loop & ~ndimage.binary_dilation(truth, iterations=2)
