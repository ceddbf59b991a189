"""Filling between slices: Dice on the hidden slices, against signed-distance interpolation."""

import time

import numpy as np
from scipy import ndimage

import napari_laplacian as nl

from .common.datasets import NUCLEI_SPACINGS, load_cases, load_nuclei, load_scan
from .common.peers import interpolate_signed_distance
from .common.runner import print_table, run_benchmarks
from .common.scores import compute_dice_by_label

HEADER = ["axis", "gap", "ours", "our worst", "signed distance", "its worst", "our CPU seconds"]
STRUCTURE_IDS = {"hippocampus": 48, "caudate": 37, "putamen": 58, "thalamus": 60, "brain stem": 35}


def benchmark_ventricles(data_directory):
    cases = load_cases(data_directory, "ventricles-3d").values()
    cases = [(case["image"], case["truth"]) for case in cases]
    rows = [_compare_methods(cases, axis, gap) for axis, gap in [(0, 5), (1, 5), (2, 5), (0, 10)]]
    print_table("Left lateral ventricles, by case", HEADER, rows)


def benchmark_brain(data_directory):
    image, truth = (load_scan(data_directory, name) for name in ("brain-t1", "brain-labels"))
    truth = truth * np.isin(truth, list(STRUCTURE_IDS.values()))
    (box,) = ndimage.find_objects(ndimage.maximum_filter(truth > 0, 17).astype(int))
    cases = [(image[box], truth[box])]
    rows = [_compare_methods(cases, axis, gap) for axis, gap in [(0, 5), (1, 5), (2, 5), (1, 10)]]
    print_table(f"Filled together: {', '.join(STRUCTURE_IDS)}", HEADER, rows)


def benchmark_nuclei(data_directory):
    cases, spacing = [load_nuclei(data_directory, "nuclei-3d")], NUCLEI_SPACINGS["nuclei-3d"]
    rows = [_compare_methods(cases, axis, gap, spacing) for axis, gap in [(0, 5), (0, 10), (1, 10)]]
    print_table("Nuclei, by nucleus", HEADER, rows)


def _compare_methods(cases, axis, gap, spacing=None):
    """Label every `gap`-th slice, and score each label of each case on the other slices."""
    scores, peer_scores, times = [], [], []
    for image, truth in cases:
        truth = np.moveaxis(truth, axis, 0).astype(np.uint16)
        indices, labels = np.arange(0, len(truth), gap), np.zeros_like(truth)
        labels[indices] = truth[indices]
        start = time.process_time()
        result = nl.fill_slices(image, np.moveaxis(labels, 0, axis), indices, axis, spacing=spacing)
        times.append(time.process_time() - start)
        scores.extend(_score_hidden_slices(np.moveaxis(result.labels, axis, 0), truth, indices))
        peer_labels = interpolate_signed_distance(labels, indices)
        peer_scores.extend(_score_hidden_slices(peer_labels, truth, indices))
    figures = np.mean(scores), min(scores), np.mean(peer_scores), min(peer_scores), min(times)
    return [axis, gap, *figures]


def _score_hidden_slices(labels, truth, labeled_indices):
    """Score only the ids that occur on a labeled slice, since no method can know the others."""
    label_ids = np.setdiff1d(truth[labeled_indices], 0)
    labels, truth = (np.delete(array, labeled_indices, axis=0) for array in (labels, truth))
    return compute_dice_by_label(labels, truth, label_ids)


if __name__ == "__main__":
    run_benchmarks(__doc__, benchmark_ventricles, benchmark_brain, benchmark_nuclei)
