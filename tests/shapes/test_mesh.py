import numpy as np
import pytest
from phantoms import compute_jaccard_distance, draw_ellipsoid
from skimage.draw import polygon2mask

from napari_laplacian.shapes import mesh


@pytest.mark.parametrize("spacing", [(1.0, 2.5), (2.0, 1.0, 0.5)], ids=["2d", "3d"])
def test_rasterize_mesh_inverts_extract_outline(spacing):
    mask = np.random.default_rng(0).random((9, 11, 8)[: len(spacing)]) < 0.6
    vertices, faces = mesh.extract_outline(mask, np.array(spacing))
    assert np.array_equal(mesh.rasterize_mesh(vertices / spacing, faces, mask.shape), mask)


def test_rasterize_mesh_matches_scikit_image_for_partly_outside_polygon():
    vertices = np.array([(-5.3, 2.2), (12.1, -4.4), (25.7, 9.9), (8.2, 7.6), (3.3, 22.1)])
    faces = np.c_[np.arange(5), np.roll(np.arange(5), -1)]
    expected = polygon2mask((20, 15), vertices)
    assert np.array_equal(mesh.rasterize_mesh(vertices, faces, (20, 15)), expected)


@pytest.mark.parametrize("ndim", [2, 3])
def test_simplify_mesh_preserves_volume_and_outward_normals(ndim):
    ball = draw_ellipsoid((31,) * ndim, 15, 12)
    vertices, faces = mesh.simplify_mesh(*mesh.extract_outline(ball, np.ones(ndim)))
    radial = (vertices - 15) / np.linalg.norm(vertices - 15, axis=1, keepdims=True)
    assert (mesh.compute_normals(vertices, faces) * radial).sum(axis=1).min() > 0.9
    assert mesh.compute_volume(vertices, faces) == pytest.approx(ball.sum(), rel=0.04)


def test_simplify_mesh_preserves_hole_as_second_polygon():
    ring = draw_ellipsoid((41, 41), 20, 17) & ~draw_ellipsoid((41, 41), 20, 10)
    outline = mesh.simplify_mesh(*mesh.extract_outline(ring, np.ones(2)))
    radii = sorted(np.linalg.norm(loop - 20, axis=1).mean() for loop in outline.polygons())
    assert radii == pytest.approx([10, 17], abs=0.3)
    assert compute_jaccard_distance(mesh.rasterize_mesh(*outline, ring.shape), ring) < 0.05
