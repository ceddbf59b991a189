"""Graphs that connect each pixel to others on rays along the axes and all diagonals."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ...core.array_types import Float32Array
from ...core.slices import Shape
from ...solver.operators.edge_list import EdgeList
from ..lattice import MIN_EDGE_WEIGHT, Lattice
from ..pixels import Offset, Spacing, make_offset_slices
from ..weights.affinities import Affinity


class RayStencil(NamedTuple):
    """The conductance at each offset that fits in the image, ordered by ray and then outward.

    Of two opposite offsets, only the one that leads to a later pixel is listed. The conductances
    are scaled so that a cut across the finest axis costs the same as on the lattice. `stiffness`
    is the resulting isotropic conductivity, relative to that of the lattice.
    """

    conductances: dict[Offset, float]
    stiffness: float


def build_ray_stencil(shape: Shape, spacing: Spacing, radius: int | None) -> RayStencil:
    """Build rays of `radius` finest steps or, for None, edges of 1 / length² to touching pixels."""
    rays = itertools.product(*((-1, 0, 1) if n > 1 else (0,) for n in shape))
    conductances, axis_rays = {}, {}
    for ray in (ray for ray in rays if ray > (0,) * len(shape)):
        length = math.hypot(*np.multiply(ray, spacing))
        count = 1 if radius is None else int(radius / length + 1e-9)
        if np.count_nonzero(ray) == 1:  # adjacent slices stay connected at any thickness
            count, axis_rays[ray.index(1)] = max(count, 1), ray
        for k in range(1, count + 1):
            conductances[tuple(k * step for step in ray)] = 1.0 if radius else length**-2
    if not conductances:
        return RayStencil({}, 1.0)

    # Anisotropic spacing biases the rays toward some axes. The shortest edges compensate.
    moments = np.array(list(conductances.values())) @ (np.array(list(conductances)) * spacing) ** 2
    for axis, ray in axis_rays.items():
        conductances[ray] += float(moments.max() - moments[axis]) / spacing[axis] ** 2
    finest_axis = min(axis_rays, key=spacing.__getitem__)
    cut_cost = sum(c * abs(offset[finest_axis]) for offset, c in conductances.items())
    scaled = {o: c / cut_cost for o, c in conductances.items() if (np.abs(o) < shape).all()}
    return RayStencil(scaled, float(moments.max()) / cut_cost)


class NeighborhoodGraph(Lattice):
    """The pixels of `lattice`, connected at each offset of `stencil` whose path is in the mask."""

    has_only_axis_edges = False

    def __init__(self, lattice: Lattice, affinity: Affinity, stencil: RayStencil) -> None:
        super().__init__(lattice.weights, lattice.features, lattice.spacing, lattice.mask)
        conductances, self.stiffness = stencil
        self._offsets, self._affinity = list(conductances), affinity
        self._offset_weights = np.zeros((len(conductances), *self.shape), np.float32)
        floor = MIN_EDGE_WEIGHT * max(conductances.values(), default=1)
        for k, (offset, conductance) in enumerate(conductances.items()):
            # `path_min` is the minimum affinity on the path, or 0 if the path leaves the mask.
            if max(map(abs, offset)) == 1:
                ray = offset
                weight = path_min = first_step = self._compute_step(ray)
            else:
                path_min = np.minimum(first_step, _shift_image(path_min, ray))
                weight = path_min if affinity.uses_path_minimum else self._compare_endpoints(offset)
            np.maximum(weight * conductance, floor, out=self._offset_weights[k], where=path_min > 0)

    @property
    def n_edges(self) -> int:
        return int(np.count_nonzero(self._offset_weights))

    @property
    def edges(self) -> EdgeList:
        return self._list_edges(self._offsets, self._offset_weights)

    def _compute_step(self, ray: Offset) -> Float32Array:
        """Return each pixel's affinity with the adjacent pixel along `ray`."""
        if np.count_nonzero(ray) == 1:
            return self._compute_bottleneck(ray)
        direct = self._compare_endpoints(ray)
        if not self._affinity.uses_path_minimum:
            return direct
        bottleneck = self._compute_bottleneck(ray)  # a direct edge would cross a thin diagonal line
        return np.where(bottleneck > 0, bottleneck, direct)

    def _compute_bottleneck(self, ray: Offset) -> Float32Array:
        """Return the weakest edge on the strongest shortest lattice path to the pixel at `ray`."""
        moves = [tuple(move) for move in np.diag(ray).tolist() if any(move)]
        if len(moves) == 1:
            affinity = self.compute_axis_affinity(int(np.flatnonzero(ray)[0]))
            return affinity if sum(ray) > 0 else _shift_image(affinity, ray)
        best = np.zeros(self.shape, np.float32)
        for move in moves:
            rest = _shift_image(self._compute_bottleneck(tuple(np.subtract(ray, move))), move)
            np.maximum(best, np.minimum(self._compute_bottleneck(move), rest), out=best)
        return best

    def _compare_endpoints(self, offset: Offset) -> Float32Array:
        """Return each pixel's affinity with the one at `offset`, ignoring the pixels in between."""
        first, second = make_offset_slices(offset)
        result = np.zeros(self.shape, np.float32)
        result[first] = self._affinity(self.features[:, *first], self.features[:, *second])
        if self.mask is not None:
            result[first] *= self.mask[first] & self.mask[second]
        return result


def _shift_image(image: Float32Array, offset: Offset) -> Float32Array:
    """Return the value of `image` at `offset` from each pixel, or 0 beyond the border."""
    first, second = make_offset_slices(offset)
    result = np.zeros_like(image)
    result[first] = image[second]
    return result
