"""Splitting touching objects from their merged mask: F1 at an IoU of 0.5, and time."""

import numpy as np
from scipy import ndimage

import napari_laplacian as nl

from .common.datasets import NUCLEI_SPACINGS, load_nuclei
from .common.measurement import time_best
from .common.runner import print_table, run_benchmarks
from .common.scores import compute_object_f1

ZOOMS = {"nuclei-2d": (0.5, 1, 2), "nuclei-3d": (0.5, 1)}


def benchmark_accuracy(data_directory):
    rows = []
    for name, spacing in NUCLEI_SPACINGS.items():
        original_image, original_truth = load_nuclei(data_directory, name)
        for zoom in ZOOMS[name]:
            image = ndimage.zoom(original_image, zoom, order=1)
            truth = ndimage.zoom(original_truth, zoom, order=0)
            mask = truth > 0
            seconds, result = time_best(nl.split_objects, mask, image, spacing=spacing)
            shape_only_result = nl.split_objects(mask, spacing=spacing)
            candidates = [ndimage.label(mask)[0], shape_only_result.labels, result.labels]
            scores = [compute_object_f1(labels, truth) for labels in candidates]
            rows.append([name, zoom, *scores, seconds])
    print_table("F1", ["file", "zoom", "not split", "no image", "with image", "seconds"], rows)


def benchmark_scaling(data_directory):
    tile, truth = load_nuclei(data_directory, "nuclei-2d")
    rows = []
    for repeats in (1, 4):
        mask, image = (np.tile(np.pad(array, 1), (repeats, repeats)) for array in (truth > 0, tile))
        seconds, result = time_best(nl.split_objects, mask, image)
        object_count = len(result.parents) + 1
        rows.append([object_count, seconds, 1000 * seconds / object_count])
    print_table("Tiled copies of nuclei-2d", ["objects", "seconds", "ms per object"], rows)


if __name__ == "__main__":
    run_benchmarks(__doc__, benchmark_accuracy, benchmark_scaling)
