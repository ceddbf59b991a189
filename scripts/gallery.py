"""Redraw the figures of Grady's talk and of the corrected Laplacians paper.

Run it from the repository's root: `python -m scripts.gallery FILE`.
"""

import itertools
import sys
import warnings

import numpy as np
import skimage
from matplotlib.figure import Figure

import napari_laplacian as nl
from benchmarks.common.point_sets import POINT_SET_NAMES, generate_point_set
from napari_laplacian.shape_samples import corrupted_ellipse


class Gallery:
    """A figure whose panels are filled in reading order."""

    def __init__(self):
        self.figure = Figure(figsize=(16, 14.3), layout="constrained")
        self._unused_axes = iter(self.figure.subplots(5, 6).ravel())

    def add_panel(self, title):
        axes = next(self._unused_axes)
        axes.set(title=title, aspect="equal", adjustable="datalim")
        axes.set_axis_off()
        return axes

    def add_image(self, title, image, colormap="gray"):
        self.add_panel(title).imshow(image, cmap=colormap)

    def add_graph(self, title, graph, positions):
        endpoints = positions[np.array([graph.edges.tail, graph.edges.head])]
        self.add_panel(title).plot(endpoints[..., 1], -endpoints[..., 0], "k", linewidth=0.4)


def draw_retinas(gallery, image):
    for kind in ("log(z + a)", "two foveae", "visual streak"):
        retina = nl.retina(image.shape, 500, kind)
        gallery.add_graph(kind, retina, retina.coordinates)
    retina = nl.retina(image.shape)
    gallery.add_image("Space-variant image", retina.render(retina.look(image)))
    gallery.add_image("Its edges", nl.graph_filter(retina, image, "edges"))
    graph = nl.region_graph(retina.cells(image.shape), image)
    gallery.add_image("Its isoperimetric cut", nl.isoperimetric(graph, 5).labels, "viridis")


def draw_filters(gallery, image):
    gallery.add_image("Low-pass", nl.graph_filter(image, steps=100))
    gallery.add_image("High-pass", nl.graph_filter(image, kind="high-pass", steps=100))
    samples = nl.draw_samples(image.shape, 0.05)
    gallery.add_image("From 5% of pixels", nl.interpolate(image, image, samples))

    rng = np.random.default_rng(0)
    ring = nl.Graph(np.roll(np.eye(80), 1, 0) + np.roll(np.eye(80), -1, 0))
    angles = 2 * np.pi * np.arange(80) / 80
    noisy = np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, 0.06, (80, 2))
    axes = gallery.add_panel("Ring: Taubin, and mean inside")
    axes.fill(*noisy.T, fill=False, color="silver")
    for kind in ("low-pass", "mean"):
        axes.fill(*nl.graph_filter(ring, noisy, kind, 150).T, fill=False, color="black")

    mesh = nl.point_graph(rng.random((150, 2)), neighbours="delaunay", beta=0)
    gallery.add_graph("Delaunay graph", mesh, mesh.coordinates)
    is_border = np.abs(mesh.coordinates - 0.5).max(axis=1) > 0.44
    gallery.add_graph("Drawn from its rim", mesh, nl.draw_graph(mesh, is_border))


def draw_clusters(gallery):
    for name in POINT_SET_NAMES:
        points, truth = generate_point_set(name)
        labels = nl.isoperimetric(nl.point_graph(points), truth.max()).labels
        gallery.add_panel(name.capitalize()).scatter(*points.T[::-1], 2, labels, cmap="brg")


def draw_roach_graph(gallery):
    upper = np.eye(40, k=1) + np.diag(np.arange(20) >= 10, 20)
    upper[19, 20] = 0
    graph = nl.Graph(upper + upper.T)
    fiedler = np.linalg.eigh(graph.laplacian_matrix.toarray())[1][:, 1]
    positions = np.c_[np.arange(40) % 20, np.arange(40) // 20 * 4]
    endpoints = positions[np.array([graph.edges.tail, graph.edges.head])]
    cuts = {
        "Roach, Fiedler sign": fiedler > 0,
        "Roach, isoperimetric": nl.isoperimetric(graph, ground=[19]).labels,
    }
    for title, labels in cuts.items():
        axes = gallery.add_panel(title)
        axes.plot(endpoints[..., 0], endpoints[..., 1], "k", linewidth=0.5, zorder=0)
        axes.scatter(*positions.T, 30, labels, cmap="brg", clip_on=False)


def draw_contour_completion(gallery):
    y, x = np.indices((120, 120))
    corners = itertools.product([34.5, 84.5], repeat=2)
    kanizsa = np.all([np.hypot(y - row, x - column) >= 18 for row, column in corners], axis=0)
    kanizsa[35:85, 35:85] = True
    gallery.add_image("Kanizsa square", kanizsa)
    cut = nl.isoperimetric(kanizsa, 6, ground=(60, 60), texture=0)
    gallery.add_image("Its partition", cut.labels, "viridis")

    is_gap = (np.abs(y - 60) < 9) & (x > 60)
    image = (np.abs(np.hypot(y - 60, x - 60) - 40) >= 1.5) | is_gap
    seeds = np.zeros(image.shape, int)
    seeds[58:62, 58:62], seeds[:, [0, -1]] = 2, 1
    result = nl.dirichlet(image, seeds, appearance=False)
    gallery.add_image("A boundary with a gap", image)
    gallery.add_image("Its Dirichlet potential", result.probability(2))
    gallery.add_image("Its Dirichlet labels", result.labels)
    cut = nl.isoperimetric(image, 3, ground=(60, 60), texture=0)
    gallery.add_image("Its isoperimetric cut", cut.labels)


def draw_shape_prior(gallery):
    image = corrupted_ellipse().image
    result = nl.cl_shape(image, nl.ShapeModel.ellipse())
    gallery.add_image("Corrupted ellipse", image)
    gallery.add_image("Fiedler vector", result.plain_fiedler)
    gallery.add_image("Burn map", result.burn_map)
    gallery.add_image("Correction", result.correction)
    gallery.add_image("Corrected vector", result.fiedler)
    gallery.add_image("Corrected cut", result.labels)


def main(output_path):
    warnings.simplefilter("ignore", UserWarning)  # some of the graphs are disconnected by design
    gallery, camera = Gallery(), skimage.transform.downscale_local_mean(skimage.data.camera(), 2)
    draw_retinas(gallery, camera)
    draw_filters(gallery, camera)
    draw_clusters(gallery)
    draw_roach_graph(gallery)
    draw_contour_completion(gallery)
    draw_shape_prior(gallery)
    gallery.figure.savefig(output_path, dpi=80)


if __name__ == "__main__":
    main(sys.argv[1])
