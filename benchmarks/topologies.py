"""The topologies: their cost, and Grady's claims for the small world and the pyramid."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy import ndimage
from scipy.sparse.linalg import cg
from skimage import data, transform

import napari_laplacian as nl

from .common.datasets import load_cases
from .common.measurement import measure_peak_bytes, time_best
from .common.runner import print_table, run_benchmarks
from .common.scores import compute_iou, compute_photo_iou

TOPOLOGIES = ("lattice", "full", "radius", "pyramid", "small world")


def benchmark_cost(data_directory):
    """Time each topology. The radius topology is the graph of Tolliver, Miller and Collins."""
    photo = next(iter(load_cases(data_directory, "bsds").values()))["image"]
    rows = []
    for topology in TOPOLOGIES:
        options = {"weights": "contour", "rgb": True, "topology": topology}
        build_seconds, graph = time_best(nl.image_graph, photo, **options)
        total_seconds, _ = time_best(nl.spectrum, photo, 8, **options)
        peak_bytes = measure_peak_bytes(nl.spectrum, photo, 8, **options)
        code_bytes = measure_peak_bytes(nl.spectrum, photo[:40, :40], 8, **options)
        costs = build_seconds, total_seconds, (peak_bytes - code_bytes) // 10**6
        rows.append([topology, graph.n_nodes, graph.n_edges, *costs])
    header = ["topology", "nodes", "edges", "seconds to build", "with eight eigenpairs", "peak MB"]
    print_table("Intervening-contour weights on a 481×321 photo", header, rows)


def benchmark_small_world(data_directory):
    shape = (128, 128)
    cases = {
        "flat": (np.zeros(shape), 1),
        "disk": (_generate_disk(128, blur=0, noise=0.05)[0], 0.25),
        "camera": (transform.resize(data.camera(), shape), 0.25),
        "camera, default beta": (transform.resize(data.camera(), shape), 1),
        "coins": (transform.resize(data.coins(), shape), 0.25),
    }
    rows = []
    for name, (image, beta) in cases.items():
        lattice = nl.image_graph(image, beta=beta)
        ground_node = int(lattice.degree.argmax())
        ground = np.unravel_index(ground_node, shape)
        lattice_labels = nl.isoperimetric(lattice, ground=ground).labels
        for count in (0, 50, 200, 1000):
            graph = nl.image_graph(image, beta=beta, topology="small world", shortcuts=count)
            matching = np.mean(nl.isoperimetric(graph, ground=ground).labels == lattice_labels)
            agreement = max(matching, 1 - matching)  # the two ids may be swapped
            rows.append([name, beta, count, _count_cg_iterations(graph, ground_node), agreement])
    header = ["128² image", "beta", "shortcuts", "plain CG iterations", "same side as the lattice"]
    print_table("Small world: the isoperimetric system and its cut", header, rows)


def benchmark_pyramid(data_directory):
    topologies = ("lattice", "pyramid")
    seeds = np.zeros((256, 256), np.uint8)
    seeds[110:120, 140], seeds[245, 5:15] = 2, 1
    methods = {
        "isoperimetric": nl.isoperimetric,
        "ncut": nl.ncut,
        "random walker": partial(nl.dirichlet, seeds=seeds, appearance=False),
    }
    rows = []
    for name, method in methods.items():
        for blur in (0, 2, 4, 8, 16):
            cases = [_generate_disk(256, blur, noise=0.1, seed=seed) for seed in range(5)]
            ious, times = zip(
                *(_measure_method(method, topology, cases) for topology in topologies), strict=True
            )
            rows.append([name, blur, *ious, times[1] / times[0]])
    header = ["method", "blur σ", "lattice IoU", "pyramid IoU", "time, pyramid over lattice"]
    print_table("Pyramid: a blurred disk in 256², with five draws of noise of σ 0.1", header, rows)

    image, _ = _generate_disk(128, blur=4, noise=0.1)
    graphs = [nl.image_graph(image, beta=0.25, topology=topology) for topology in topologies]
    iterations = [_count_cg_iterations(graph, graphs[0].degree.argmax()) for graph in graphs]
    print_table("Plain CG iterations on a blurred disk, 128², beta 0.25", topologies, [iterations])


def _measure_method(method, topology, cases):
    """Return the mean IoU of the region that best covers the truth, and the first case's time."""

    def segment_image(image):
        return method(nl.image_graph(image, topology=topology)).labels

    ious = []
    for image, truth in cases:
        labels = segment_image(image)
        ious.append(compute_iou(labels == np.bincount(labels[truth]).argmax(), truth))
    return np.mean(ious), time_best(segment_image, cases[0][0])[0]


def benchmark_accuracy(data_directory):
    cases = load_cases(data_directory, "photos-scribbles").values()

    def score_case(case, topology):
        labels = nl.dirichlet(case["image"], case["seeds"], topology=topology).labels
        return compute_photo_iou(labels, case["truth"])

    rows = [[name, np.mean([score_case(case, name) for case in cases])] for name in TOPOLOGIES]
    print_table("Seeded segmentation of photos-scribbles", ["topology", "mean IoU"], rows)


def _count_cg_iterations(graph, ground_node):
    """Count the iterations to a relative residual of 1e-6 on the isoperimetric system L₀x = d₀."""
    is_free = np.arange(graph.n_nodes) != ground_node
    matrix = sp.csr_array(sp.diags_array(graph.degree) - graph.adjacency)[is_free][:, is_free]
    calls = []
    _, exit_code = cg(
        matrix, graph.degree[is_free], rtol=1e-6, maxiter=20_000, callback=lambda _: calls.append(1)
    )
    return f"over {len(calls)}" if exit_code else len(calls)


def _generate_disk(side, blur, noise, seed=0):
    y, x = np.indices((side, side)) / side
    truth = np.hypot(y - 0.45, x - 0.55) < 0.25
    image = ndimage.gaussian_filter(truth.astype(float), blur)
    return image + noise * np.random.default_rng(seed).normal(size=image.shape), truth


if __name__ == "__main__":
    run_benchmarks(
        __doc__, benchmark_cost, benchmark_small_world, benchmark_pyramid, benchmark_accuracy
    )
