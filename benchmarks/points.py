"""Point sets: building and cutting a graph, compared with scikit-learn's SpectralClustering."""

import multiprocessing
import time
import warnings

from sklearn.cluster import SpectralClustering
from sklearn.metrics import adjusted_rand_score

import napari_laplacian as nl

from .common.measurement import get_peak_resident_bytes, time_once
from .common.point_sets import POINT_SET_NAMES, generate_point_set
from .common.runner import print_table, run_benchmarks

TIMEOUT_SECONDS = 240
LARGE_POINT_COUNTS = (100_000, 1_000_000)


def _cluster_isoperimetric(points, count=2):
    return nl.isoperimetric(nl.point_graph(points), count).labels


def _cluster_spectral(points, count=2):
    model = SpectralClustering(count, affinity="nearest_neighbors", random_state=0)
    return model.fit_predict(points)


METHODS = {"isoperimetric": _cluster_isoperimetric, "SpectralClustering": _cluster_spectral}


def benchmark_accuracy(data_directory):
    warnings.simplefilter("ignore", UserWarning)
    rows = []
    for name in POINT_SET_NAMES:
        cases = [
            generate_point_set(name, count, seed)
            for count in (600, 2000, 6000)
            for seed in range(10, 13)
        ]
        min_scores = [
            min(adjusted_rand_score(truth, method(points, truth.max())) for points, truth in cases)
            for method in METHODS.values()
        ]
        rows.append([name, *min_scores])
    print_table("Minimum adjusted Rand index of nine sets", ["set", *METHODS], rows)


def benchmark_million(data_directory):
    for count in LARGE_POINT_COUNTS:
        rows = []
        for name, method in METHODS.items():
            with multiprocessing.get_context("forkserver").Pool(1) as pool:
                measurement = pool.apply_async(_measure_clustering, (method, count))
                try:
                    rows.append([name, *measurement.get(TIMEOUT_SECONDS)])
                except multiprocessing.TimeoutError:
                    rows.append([name, "", f"over {TIMEOUT_SECONDS}", "", ""])
        print_table(f"{count:,} points", ["method", "CPU seconds", "seconds", "MB", "ARI"], rows)


def _measure_clustering(method, count):
    """Return CPU time, wall time, the peak memory increase in MB, and the adjusted Rand index."""
    method(generate_point_set("touching clusters", 5000)[0])  # loads the kernels
    points, truth = generate_point_set("touching clusters", count)
    initial_bytes, cpu_start = get_peak_resident_bytes(), time.process_time()
    seconds, labels = time_once(method, points)
    cpu_seconds = time.process_time() - cpu_start
    megabytes = (get_peak_resident_bytes() - initial_bytes) / 2**20
    return cpu_seconds, seconds, megabytes, adjusted_rand_score(truth, labels)


if __name__ == "__main__":
    run_benchmarks(__doc__, benchmark_accuracy, benchmark_million)
