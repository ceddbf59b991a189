"""Closed meshes: extraction from masks, simplification, normals and rasterization."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy import ndimage
from scipy.spatial import KDTree
from skimage import measure

from ..core.array_types import BoolArray, FloatArray, IndexArray

CONTOUR_POINTS = 64
SURFACE_POINTS = 700


class Outline(NamedTuple):
    """A closed contour in 2-D or surface in 3-D, in the format of napari's Surface layer.

    Attributes
    ----------
    vertices : ndarray of float, shape (n_vertices, ndim)
        The coordinates of the vertices.
    faces : ndarray of int, shape (n_faces, ndim)
        The vertex indices of each segment or triangle.
    """

    vertices: FloatArray
    faces: IndexArray

    def polygons(self) -> list[FloatArray]:
        """Split a 2-D contour into its closed loops, for a Shapes layer.

        Returns
        -------
        list of ndarray of shape (n, 2)
            One loop, unless the shape has holes or several components.

        Examples
        --------
        >>> import napari_laplacian as nl
        >>> [loop.shape for loop in nl.ShapeModel.ellipse(5).outline().polygons()]
        [(64, 2)]
        """
        starts = np.flatnonzero(np.abs(self.faces[:, 1] - self.faces[:, 0]) > 1) + 1
        return np.split(self.vertices, starts[:-1])


def compute_normals(vertices: FloatArray, faces: IndexArray) -> FloatArray:
    """Compute the outward unit normals at `vertices`, which may be a stack of shapes."""
    corners = vertices[..., faces, :]
    sides = corners[..., 1:, :] - corners[..., :1, :]
    if faces.shape[1] == 2:
        face_normals = sides[..., 0, ::-1] * (1, -1)
    else:
        face_normals = np.cross(sides[..., 0, :], sides[..., 1, :])
    normals = multiply_stack(build_incidence(faces), face_normals)
    return np.asarray(normals / (np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-300))


def build_incidence(faces: IndexArray) -> sp.csc_array[Any]:
    """Build the matrix with a 1 where a vertex (row) is a corner of a face (column)."""
    starts = np.arange(0, faces.size + 1, faces.shape[1])
    return sp.csc_array((np.ones(faces.size, np.float32), faces.ravel(), starts))


def multiply_stack(matrix: Any, stack: FloatArray) -> FloatArray:
    """Compute `matrix @ stack` for a sparse `matrix` and a dense `stack` of matrices."""
    moved = np.moveaxis(stack, -2, 0)
    product = matrix @ moved.reshape(len(moved), -1)
    return np.moveaxis(np.reshape(product, (-1, *moved.shape[1:])), 0, -2)


def compute_volume(vertices: FloatArray, faces: IndexArray) -> float:
    """Compute the enclosed area or volume, which is negative if the faces point inward."""
    return float(np.linalg.det(vertices[faces]).sum() / (2 if faces.shape[1] == 2 else 6))


def extract_outline(mask: BoolArray, spacing: FloatArray) -> Outline:
    """Extract the boundary of `mask` at full resolution, with outward faces."""
    padded = np.pad(mask, 2).astype(np.float32)
    # The blur smooths the staircase, and the unblurred term keeps every pixel on its side.
    level_set = 0.4 * padded + 0.6 * ndimage.gaussian_filter(padded, 0.7)
    if mask.ndim == 2:
        vertices, faces = _join_loops([loop[:-1] for loop in measure.find_contours(level_set, 0.5)])
    else:
        vertices, faces, _, _ = measure.marching_cubes(level_set, 0.5, allow_degenerate=False)
    vertices = (vertices - 2) * spacing
    return Outline(vertices, faces if compute_volume(vertices, faces) > 0 else faces[:, ::-1])


def simplify_mesh(vertices: FloatArray, faces: IndexArray) -> Outline:
    """Resample a closed mesh on about CONTOUR_POINTS or SURFACE_POINTS evenly spaced vertices."""
    sides = np.diff(vertices[faces], axis=1)
    if faces.shape[1] == 2:
        interval = float(np.linalg.norm(sides, axis=-1).sum()) / CONTOUR_POINTS
        loops = [_resample_loop(loop, interval) for loop in Outline(vertices, faces).polygons()]
        return _join_loops([loop if faces[0, 1] > faces[0, 0] else loop[::-1] for loop in loops])
    # The clustering includes the normals, so that the two sides of a thin sheet stay separate.
    area = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1).sum() / 2
    points = np.c_[vertices, compute_normals(vertices, faces) * np.sqrt(area / SURFACE_POINTS)]
    _, cluster = KDTree(points[_sample_farthest_points(points, SURFACE_POINTS)]).query(points)
    merged = np.asarray(cluster)[faces]
    merged = merged[(merged != np.roll(merged, 1, axis=1)).all(axis=1)]
    used_clusters, renumbered = np.unique(merged, return_inverse=True)
    centers = [ndimage.mean(coordinate, cluster, used_clusters) for coordinate in vertices.T]
    return Outline(np.transpose(centers), renumbered.reshape(-1, 3))


def rasterize_mesh(vertices: FloatArray, faces: IndexArray, shape: tuple[int, ...]) -> BoolArray:
    """Mark the pixels whose centers have a positive winding number. `vertices` are in pixels."""
    # The offset keeps rays off edges and corners, where they would be counted twice.
    corners = (vertices + 1e-6 * np.sqrt([2, 3, 5])[: len(shape)])[faces]
    projected = np.concatenate([np.ones((*faces.shape, 1)), corners[..., 1:]], axis=-1)
    signed_area = np.linalg.det(projected)
    low = np.maximum(np.ceil(corners[..., 1:].min(axis=1)), 0).astype(int)
    high = np.minimum(np.ceil(corners[..., 1:].max(axis=1)), shape[1:]).astype(int)
    extent = np.maximum(high - low, 0) * (np.abs(signed_area) > 1e-12)[:, None]

    # Cast a ray along axis 0 for each pixel in each face's bounding box.
    counts = extent.prod(axis=1)
    face = np.repeat(np.arange(len(faces)), counts)
    rank = np.arange(len(face)) - np.repeat(np.cumsum(counts) - counts, counts)
    offsets = rank[:, None] if len(shape) == 2 else np.stack(np.divmod(rank, extent[face, 1]), 1)
    rays = low[face] + offsets
    homogeneous = np.c_[np.ones(len(rays)), rays][..., None]
    barycentric = np.linalg.solve(projected[face].mT, homogeneous)[..., 0]
    hits = (barycentric >= 0).all(axis=1)
    depth = np.ceil((barycentric * corners[face, :, 0]).sum(axis=1)).clip(0, shape[0]).astype(int)

    winding = np.zeros((shape[0] + 1, *shape[1:]), np.int8)
    np.add.at(winding, (depth[hits], *rays[hits].T), -np.sign(signed_area[face[hits]]).astype("i1"))
    return np.cumsum(winding[:-1], axis=0, dtype=np.int8) > 0


def _sample_farthest_points(points: FloatArray, count: int) -> list[int]:
    """Select the indices of up to `count` points, each the farthest from those before it."""
    indices, distance = [0], np.full(len(points), np.inf)
    for _ in range(min(count, len(points)) - 1):
        distance = np.minimum(distance, ((points - points[indices[-1]]) ** 2).sum(axis=1))
        indices.append(int(distance.argmax()))
    return indices


def _join_loops(loops: list[FloatArray]) -> Outline:
    vertices = np.concatenate(loops)
    indices = np.split(np.arange(len(vertices)), np.cumsum([len(loop) for loop in loops])[:-1])
    return Outline(vertices, np.concatenate([np.c_[loop, np.roll(loop, -1)] for loop in indices]))


def _resample_loop(loop: FloatArray, interval: float) -> FloatArray:
    closed = np.r_[loop, loop[:1]]
    arc_length = np.r_[0, np.cumsum(np.linalg.norm(np.diff(closed, axis=0), axis=1))]
    samples = np.linspace(0, arc_length[-1], max(round(arc_length[-1] / interval), 4), False)
    return np.transpose([np.interp(samples, arc_length, coordinate) for coordinate in closed.T])
