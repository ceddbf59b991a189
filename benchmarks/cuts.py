"""Unseeded cuts: speed compared with ARPACK, covering on BSDS500, a volume and a noisy circle."""

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.manifold import spectral_embedding

import napari_laplacian as nl

from .common.datasets import crop_center, load_cases
from .common.measurement import measure_peak_bytes, time_best, time_once
from .common.runner import print_table, run_benchmarks
from .common.scores import compute_covering, compute_iou
from .common.speed_inputs import build_adjacency, load_speed_images

METHODS = {"isoperimetric": nl.isoperimetric, "ncut": nl.ncut}


def benchmark_speed(data_directory):
    """Include in our times the validation of the matrix and the construction of its `Graph`."""
    images = load_speed_images(data_directory)
    images = {"512²": images["512²"], "48³": crop_center(images["96³"], (48,) * 3)}
    matrices = {size: build_adjacency(image, beta=30) for size, image in images.items()}
    peer_seconds, _ = time_best(_embed_with_arpack, matrices["512²"], 1)
    rows = []
    for name, method in METHODS.items():
        seconds, _ = time_best(_run_on_adjacency, method, matrices["512²"])
        rows.append([f"two-way {name}, 512²", seconds, peer_seconds, peer_seconds / seconds, ""])
    for size, adjacency in matrices.items():
        seconds, (eigenvalues, _) = time_best(_run_on_adjacency, nl.spectrum, adjacency, 8)
        peer_seconds, vectors = time_best(_embed_with_arpack, adjacency, 8)
        degrees = adjacency.sum(axis=1)
        expected = 1 - (vectors * (adjacency @ vectors)).sum(axis=0) / (degrees @ vectors**2)
        error = float(np.abs(eigenvalues / expected - 1).max())
        ratio = peer_seconds / seconds
        rows.append([f"eight eigenpairs, {size}", seconds, peer_seconds, ratio, error])
    header = ["task", "ours", "ARPACK", "ratio", "relative eigenvalue difference"]
    print_table("Seconds on graphs with beta 30", header, rows)


def _run_on_adjacency(method, adjacency, *args):
    return method(nl.Graph(adjacency), *args)


def _embed_with_arpack(adjacency, count):
    return spectral_embedding(csr_matrix(adjacency), n_components=count, eigen_solver="arpack")


def benchmark_covering(data_directory):
    cases = load_cases(data_directory, "bsds").values()
    rows = []
    for name, method in METHODS.items():
        records = []
        for case in cases:
            seconds, result = time_once(method, case["image"], None)
            covering = compute_covering(result.labels, case["truth"])
            records.append((covering, result.n_segments, seconds))
        coverings, region_counts, times = np.transpose(records)
        rows.append([name, coverings.mean(), np.median(region_counts), times.mean()])
    header = ["method", "covering", "median regions", "seconds per photo"]
    print_table("BSDS500, automatic region count", header, rows)


def benchmark_volume(data_directory):
    image = load_speed_images(data_directory)["160³"]
    rows = []
    for method, count in [(nl.isoperimetric, 2), (nl.ncut, 2), (nl.ncut, 4), (nl.spectrum, 8)]:
        seconds, _ = time_once(method, image, count)
        peak_bytes = measure_peak_bytes(method, image, count)
        rows.append([f"{method.__name__}, {count}", seconds, peak_bytes / 1e9])
    print_table("160³ MRI", ["call", "seconds", "GB"], rows)


def benchmark_circle(data_directory):
    """Cut the noisy circle of Grady's talk, which has intensity 2 on a background of 1."""
    y, x = np.indices((128, 128))
    disk = np.hypot(y - 58, x - 70) < 25
    noise = np.random.default_rng(0).normal(size=(5, *disk.shape))
    rows = []
    for kind, sigmas in [("additive", (0.1, 0.3, 0.5, 1.0)), ("multiplicative", (0.1, 0.2, 0.4))]:
        noise_gain = 1 if kind == "additive" else 1 + disk
        for sigma in sigmas:
            images = 1 + disk + noise_gain * sigma * noise
            ious = [
                np.mean([compute_iou(method(image).labels == 2, disk) for image in images])
                for method in METHODS.values()
            ]
            rows.append([kind, sigma, *ious])
    print_table("IoU of a two-way cut with a noisy circle", ["noise", "σ", *METHODS], rows)


if __name__ == "__main__":
    run_benchmarks(__doc__, benchmark_speed, benchmark_covering, benchmark_volume, benchmark_circle)
