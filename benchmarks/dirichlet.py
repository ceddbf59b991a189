"""Seeded segmentation: time, memory and accuracy, compared with the peers."""

import contextlib
import signal
import warnings
from functools import partial
from statistics import geometric_mean

import approx_chol
import apxchol
import numpy as np
import scipy.sparse as sp
from scipy import ndimage
from scipy.sparse.linalg import cg, spsolve
from skimage import color, filters, segmentation

import napari_laplacian as nl

from .common.datasets import load_cases, load_nuclei
from .common.measurement import measure_peak_bytes, time_best, time_once
from .common.runner import print_table, run_benchmarks
from .common.scores import compute_heart_dice, compute_photo_iou
from .common.speed_inputs import build_adjacency, draw_strokes, load_brain_cube, load_speed_images

TOLERANCE = 1e-3
DIRECT_MODE_TIMEOUT_SECONDS = 900


def benchmark_solver(data_directory):
    """Stop each peer at its first iterate within `TOLERANCE`, which it could not detect itself."""
    rows = []
    for name, image in load_speed_images(data_directory).items():
        adjacency, seeds = build_adjacency(image), draw_strokes(image.shape).ravel()
        is_free = seeds == 0
        laplacian = sp.csr_array(sp.diags_array(adjacency.sum(axis=1)) - adjacency)
        matrix, rhs = laplacian[is_free][:, is_free], (adjacency @ (seeds == 1))[is_free]
        if image.ndim == 2:
            exact = spsolve(matrix.tocsc(), rhs)
        else:
            exact, _ = cg(matrix, rhs, M=approx_chol.factorize(matrix), rtol=1e-11)

        seconds, result = time_best(_segment_adjacency, adjacency, seeds)
        error = float(np.abs(result.probabilities[0][is_free] - exact).max())
        peers = {
            _solve_with_approx_chol: approx_chol.factorize(matrix),
            _solve_with_apxchol: apxchol.factorize(matrix).aspreconditioner(),
        }
        peer_seconds = [
            time_best(solve, matrix, rhs, _count_iterations(matrix, rhs, preconditioner, exact))[0]
            for solve, preconditioner in peers.items()
        ]
        rows.append([name, error, seconds, *peer_seconds, min(peer_seconds) / seconds])
    rows.append(["geometric mean", "", "", "", "", geometric_mean(row[-1] for row in rows)])
    header = ["graph", "our error", "ours", "approx-chol", "apxchol", "ratio"]
    print_table("Seconds to bring every potential within 1e-3, including setup", header, rows)


def _segment_adjacency(adjacency, seeds):
    return nl.dirichlet(nl.Graph(adjacency), seeds)


def _solve_with_approx_chol(matrix, rhs, iterations):
    return cg(matrix, rhs, M=approx_chol.factorize(matrix), rtol=0, maxiter=iterations)


def _solve_with_apxchol(matrix, rhs, iterations):
    return apxchol.factorize(matrix, keep_factor=False).solve(rhs, rtol=1e-30, maxiter=iterations)


def _count_iterations(matrix, rhs, preconditioner, exact):
    """Count the CG iterations until the error is within `TOLERANCE`."""
    errors = []

    def record_error(iterate):
        errors.append(np.abs(iterate - exact).max())
        if errors[-1] <= TOLERANCE:
            raise StopIteration

    with contextlib.suppress(StopIteration):
        cg(matrix, rhs, M=preconditioner, rtol=0, maxiter=500, callback=record_error)
    return len(errors)


def benchmark_images(data_directory):
    """Stop a mode of `random_walker` at ten times our time, or at the time of a faster mode.

    Its direct mode cannot be interrupted, and runs only in 2-D because it takes hours in 3-D.
    """
    rows = []
    for name, image in load_speed_images(data_directory).items():
        for label_count in (2, 8):
            seeds = draw_strokes(image.shape, label_count)
            seconds, _ = time_best(nl.dirichlet, image, seeds)
            times = {}
            if image.ndim == 2:
                times["bf"] = _time_random_walker(image, seeds, "bf", DIRECT_MODE_TIMEOUT_SECONDS)
            for mode in ("cg_j", "cg_mg", "cg"):
                timeout = min([10 * seconds, *times.values()])
                times[mode] = _time_random_walker(image, seeds, mode, timeout)
            mode = min(times, key=times.get)
            ratio = times[mode] / seconds
            ratio = ratio if ratio < 10 else "over 10"
            rows.append([name, label_count, seconds, times[mode], mode, ratio])
    header = ["image", "labels", "ours", "random_walker", "fastest finished mode", "ratio"]
    print_table("Seconds from image and seeds to labels", header, rows)


def _time_random_walker(image, seeds, mode, timeout):
    """Return the seconds that `mode` takes, or infinity if it exceeds `timeout`."""

    def raise_timeout(signal_number, frame):
        raise TimeoutError

    signal.signal(signal.SIGALRM, raise_timeout)
    try:
        signal.setitimer(signal.ITIMER_REAL, timeout)
        return time_once(_run_random_walker, image, seeds, mode=mode)[0]
    except TimeoutError:
        return np.inf
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _run_random_walker(image, seeds, **options):
    with warnings.catch_warnings(action="ignore"):
        return segmentation.random_walker(image, seeds, **options)


def benchmark_memory(data_directory):
    brain = load_brain_cube(data_directory)
    nuclei, truth = load_nuclei(data_directory, "nuclei-2d")
    label_ids, centers = np.unique(truth[truth > 0]), np.zeros_like(truth)
    for index in ndimage.maximum_position(ndimage.distance_transform_edt(truth), truth, label_ids):
        centers[index] = truth[index]
    cases = {
        "256³, 2 labels": (brain, draw_strokes(brain.shape)),
        f"512², {len(label_ids)} labels": (nuclei, centers),
    }
    rows = []
    for name, (image, seeds) in cases.items():
        code_bytes = measure_peak_bytes(nl.dirichlet, *_make_warm_up_case(image, seeds))
        our_bytes = measure_peak_bytes(nl.dirichlet, image, seeds) - code_bytes
        # The peer reaches its peak before it iterates.
        peer_bytes = measure_peak_bytes(_run_random_walker, image, seeds, tol=1.0)
        seconds, _ = time_best(nl.dirichlet, image, seeds)
        bytes_per_voxel = our_bytes // image.size, peer_bytes // image.size
        rows.append([name, seconds, *bytes_per_voxel, peer_bytes / our_bytes])
    header = ["case", "our seconds", "ours", "random_walker", "ratio"]
    print_table("Peak resident bytes per voxel, excluding inputs and loaded code", header, rows)


def _make_warm_up_case(image, seeds):
    """Return a tiny image and seeds that load the same kernels as the full case."""
    small_image = image[(slice(16),) * image.ndim].copy()
    small_seeds, label_count = np.zeros(small_image.shape, seeds.dtype), min(seeds.max(), 9)
    small_seeds.flat[:label_count] = 1 + np.arange(label_count)
    return small_image, small_seeds


def benchmark_accuracy(data_directory):
    """Give `random_walker` the best beta of those tried on these cases."""
    datasets = [("photos-scribbles", _score_photo, 3000), ("hearts-scribbles", _score_heart, 500)]
    rows = []
    for name, score_case, beta in datasets:
        cases = load_cases(data_directory, name).values()
        methods = _segment_dirichlet, partial(_segment_random_walker, beta=beta), _segment_watershed
        scores = [np.mean([score_case(case, method) for case in cases]) for method in methods]
        rows.append([name, *scores, scores[0] / max(scores[1:])])
    header = ["set", "ours", "random_walker", "watershed", "ratio"]
    print_table("Mean IoU (photos) and Dice (hearts, segmented slice by slice)", header, rows)


def _segment_dirichlet(image, seeds):
    return nl.dirichlet(image, seeds).labels


def _segment_random_walker(image, seeds, beta):
    label_ids, dense_seeds = np.unique(seeds, return_inverse=True)
    if len(label_ids) == 2:  # with one label, random_walker returns pixel indices
        return np.full_like(seeds, label_ids[1])
    options = {"beta": beta, "mode": "bf", "channel_axis": -1 if image.ndim == 3 else None}
    return label_ids[_run_random_walker(image, dense_seeds, **options)]


def _segment_watershed(image, seeds):
    if image.ndim == 2:
        return segmentation.watershed(filters.sobel(image), seeds)
    channels = np.moveaxis(color.rgb2lab(image), -1, 0)
    gradients = [filters.sobel(filters.gaussian(channel)) for channel in channels]
    return segmentation.watershed(np.linalg.norm(gradients, axis=0), seeds)


def _score_photo(case, segment_image):
    return compute_photo_iou(segment_image(case["image"], case["seeds"]), case["truth"])


def _score_heart(case, segment_image):
    slices = zip(case["image"], case["seeds"], strict=True)
    labels = [segment_image(image, seeds) if seeds.any() else seeds for image, seeds in slices]
    return compute_heart_dice(np.stack(labels), case["truth"])


if __name__ == "__main__":
    run_benchmarks(
        __doc__, benchmark_solver, benchmark_images, benchmark_memory, benchmark_accuracy
    )
