"""Corrected normalized cuts compared with plain ones: weak ellipses, real images, time, memory."""

import numpy as np

import napari_laplacian as nl

from .common.datasets import load_cases
from .common.measurement import measure_peak_bytes, time_best
from .common.runner import print_table, run_benchmarks
from .common.speed_inputs import build_symmetric_matrix, list_lattice_edges, load_speed_images

# The number of axes, the range of side lengths and the number of cases.
LATTICE_SIZES = [(2, (16, 64), 100), (2, (64, 256), 30), (3, (12, 40), 20)]


def benchmark_ellipses(data_directory):
    """Keep the random lattices on which the plain cut costs at least twice the ellipse's cut."""
    rng = np.random.default_rng(0)
    rows = []
    for ndim, side_range, case_count in LATTICE_SIZES:
        records = []
        while len(records) < case_count:
            graph, ellipse_cost = _generate_weak_ellipse(rng, rng.integers(*side_range, ndim))
            if nl.ncut(graph).cut_value >= 2 * ellipse_cost:
                result = nl.corrected_ncut(graph)
                cost_ratios = np.array([result.plain_cut_value, result.cut_value]) / ellipse_cost
                records.append([*cost_ratios, result.bound / result.plain_bound])
        plain, corrected, bound_ratios = np.transpose(records)
        name = f"{ndim}-D, sides {side_range[0]} to {side_range[1]}"
        figures = np.median(plain), corrected.max(), bound_ratios.min(), np.median(bound_ratios)
        rows.append([name, case_count, *figures])
    header = ["lattices", "cases", "plain, median", "ours, max", "bound, min", "bound, median"]
    print_table("Cut cost over the ellipse's, and bound over the plain bound", header, rows)


def _generate_weak_ellipse(rng, shape):
    """Return a lattice that is weak along a random ellipse, and the normalized cut there."""
    ndim = len(shape)
    points = np.indices(shape).reshape(ndim, -1).T - shape * rng.uniform(0.4, 0.6, ndim)
    rotation = np.linalg.qr(rng.standard_normal((ndim, ndim)))[0]
    is_inside = np.linalg.norm(points / shape @ rotation / rng.uniform(0.1, 0.4, ndim), axis=1) <= 1
    tails, heads = list_lattice_edges(shape)
    is_cut = is_inside[tails] != is_inside[heads]
    weights = np.where(is_cut, 1 / rng.uniform(10, 50), 1)
    graph = nl.Graph(build_symmetric_matrix(tails, heads, weights, len(points)))
    return graph, np.mean(weights[is_cut].sum() / np.bincount(is_inside, graph.degree))


def benchmark_gain(data_directory):
    rows = []
    for name in ("bsds", "ventricles-2d", "hearts-2d"):
        records = []
        for case in load_cases(data_directory, name).values():
            cut = nl.corrected_ncut(case["image"])
            records.append([cut.cut_value, cut.plain_cut_value, cut.bound, cut.plain_bound])
        costs, plain_costs, bounds, plain_bounds = np.transpose(records)
        gains = 100 * (1 - costs / plain_costs)
        improved = f"{np.count_nonzero(gains > 1)} of {len(gains)}"
        tightness = np.mean(plain_bounds / plain_costs), np.mean(bounds / costs)
        rows.append([name, gains.mean(), gains.max(), improved, *tightness])
    header = ["set", "mean gain %", "max gain %", "gains over 1%", "bound / cut, plain", "ours"]
    print_table("Reduction of the plain cut's cost, at the defaults", header, rows)


def benchmark_speed(data_directory):
    images = load_speed_images(data_directory)
    images["100²"] = images["512²"][6:506:5, 6:506:5]
    rows = []
    for name in ("100²", "512²", "96³"):
        times = [time_best(method, images[name])[0] for method in (nl.ncut, nl.corrected_ncut)]
        rows.append([name, *times, measure_peak_bytes(nl.corrected_ncut, images[name]) / 1e9])
    print_table("Seconds, and peak memory", ["image", "ncut", "corrected_ncut", "GB"], rows)


if __name__ == "__main__":
    run_benchmarks(__doc__, benchmark_ellipses, benchmark_gain, benchmark_speed)
