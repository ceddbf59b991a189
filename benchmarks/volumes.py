"""The hierarchical route: its agreement with the exact route, its speed and its scaling."""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import zarr
from scipy import ndimage
from skimage.filters import threshold_otsu

import napari_laplacian as nl

from .common.datasets import load_nuclei, load_scan, pad_center
from .common.measurement import get_peak_resident_bytes, run_in_new_process, time_best, time_once
from .common.runner import print_table, run_benchmarks
from .common.scores import compute_dice_by_label
from .common.speed_inputs import draw_strokes

SIDE = 256
CHUNK_SIDE = 64
ZOOMS = (1, 2, 4)
ADDRESS_SPACE_BYTES = 4 * 10**9
LEFT_VENTRICLE_ID, RIGHT_VENTRICLE_ID = 52, 51
WHITE_MATTER_IDS = (44, 45)
NEAR_TIE_CONFIDENCE = 0.1
"""Below this confidence, a slight change of beta also changes the exact route's label."""


def benchmark_agreement(data_directory):
    rows = []
    for name, image, seeds in _generate_cases(data_directory):
        exact_seconds, exact = time_best(nl.dirichlet, image, seeds)
        seconds, labels = time_best(_segment_hierarchically, image, seeds)
        dice = compute_dice_by_label(labels, exact.labels, exact.label_ids).min()
        tie_fraction = np.mean(exact.confidence[labels != exact.labels] < NEAR_TIE_CONFIDENCE)
        times = exact_seconds, seconds, exact_seconds / seconds
        rows.append([name, f"{dice:.3f}", f"{tie_fraction:.0%}", *times])
    header = ["case", "minimum Dice", "differences at near ties", "exact", "hierarchical", "ratio"]
    print_table("Dice of each label against the exact route, and seconds", header, rows)


def _segment_hierarchically(image, seeds):
    return np.asarray(nl.dirichlet(nl.Volume(image), seeds, memory_limit="2GB").labels)


def _generate_cases(data_directory):
    """Yield the name, the image and the seeds of each case."""
    brain, anatomy, skull = (
        pad_center(load_scan(data_directory, name), SIDE, "edge")
        for name in ("brain-t1", "brain-labels", "micro-ct")
    )
    is_tissue = brain > 0
    ventricle_masks = [anatomy == LEFT_VENTRICLE_ID, anatomy == RIGHT_VENTRICLE_ID]
    ventricles = np.select(ventricle_masks, [2, 3], is_tissue)
    yield "brain: one ventricle", brain, _draw_strokes_inside(ventricles, [20, 5])
    yield "brain: both ventricles", brain, _draw_strokes_inside(ventricles, [20, 5, 5])
    white_matter = is_tissue * (1 + np.isin(anatomy, WHITE_MATTER_IDS))
    yield "brain: white matter", brain, _draw_strokes_inside(white_matter, [30, 15])
    bone = _threshold_bone(skull)
    yield "micro-CT: bone, 12 strokes", skull, _draw_strokes_inside(bone, [20, 12])
    yield "micro-CT: bone, 60 strokes", skull, _draw_strokes_inside(bone, [60, 60])
    image, nuclei = load_nuclei(data_directory, "nuclei-3d")
    seeds = _draw_strokes_inside(nuclei + 1, [20] + [2] * nuclei.max())
    yield "nuclei: one label each (60 slices)", image, seeds
    padding = [(0, SIDE - n) for n in image.shape]
    image, seeds = np.pad(image, padding, "symmetric"), np.pad(seeds, padding, "symmetric")
    yield "nuclei: one label for all", image, np.minimum(seeds, 2)
    yield "brain: 8 strokes anywhere", brain, draw_strokes(brain.shape)


def _threshold_bone(skull):
    return 1 + (skull > threshold_otsu(skull[skull > 0]))


def _draw_strokes_inside(truth, stroke_counts):
    """Draw random strokes inside the true regions 1, 2, …, one count for each."""
    rng, seeds = np.random.default_rng(1), np.zeros(truth.shape, np.uint8)
    for label, count in enumerate(stroke_counts, start=1):
        interior = ndimage.binary_erosion(truth == label)
        if len(indices := np.argwhere(interior)):
            for z, y, x in indices[rng.integers(len(indices), size=count)]:
                stroke = np.s_[z, max(y - 1, 0) : y + 2, max(x - 10, 0) : x + 10]
                seeds[stroke][interior[stroke]] = label
    return seeds


def benchmark_growth(data_directory):
    """Segment the upsampled micro-CT from a zarr array with no pyramid to an OME-Zarr."""
    image = pad_center(load_scan(data_directory, "micro-ct"), SIDE, "edge")
    seeds = _draw_strokes_inside(_threshold_bone(image), [60, 60])
    rows = []
    for zoom in ZOOMS:
        with tempfile.TemporaryDirectory() as directory:
            _write_upsampled(image, zoom, Path(directory, "image.zarr"))
            points = nl.SeedPoints(np.argwhere(seeds) * zoom, seeds[seeds > 0])
            seconds, *figures = run_in_new_process(_measure_segmentation, Path(directory), points)
        rows.append([f"{SIDE * zoom}³", seconds, 1e9 * seconds / (SIDE * zoom) ** 3, *figures])
    header = ["volume", "seconds", "ns per voxel", "peak GB", "bricks", "new stroke: s", "bricks"]
    print_table("From disk to disk, with the address space limited to 4 GB (Linux)", header, rows)


def _write_upsampled(image, zoom, path):
    """Write `image` with linear interpolation and new noise, one slab at a time."""
    rng, side = np.random.default_rng(0), SIDE * zoom
    output = zarr.create_array(path, shape=(side,) * 3, chunks=(CHUNK_SIDE,) * 3, dtype=np.uint8)
    positions = np.clip((np.arange(side) + 0.5) / zoom - 0.5, 0, SIDE - 1.001).astype(np.float32)

    def interpolate_axis(array, axis, positions):
        lower, weights = positions.astype(int), (positions % 1).reshape(-1, *[1] * (2 - axis))
        return array.take(lower, axis) * (1 - weights) + array.take(lower + 1, axis) * weights

    for start in range(0, side, CHUNK_SIDE):
        slab = interpolate_axis(image, 0, positions[start : start + CHUNK_SIDE])
        slab = interpolate_axis(interpolate_axis(slab, 1, positions), 2, positions).astype(np.uint8)
        noise = rng.integers(3, size=slab.shape, dtype=np.uint8)
        output[start : start + CHUNK_SIDE] = slab + noise * (slab > 0)


def _measure_segmentation(directory, points):
    """Return a run's seconds, peak GB and solved bricks, then a rerun's seconds and bricks."""
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE_BYTES, ADDRESS_SPACE_BYTES))
    image = zarr.open_array(directory / "image.zarr", mode="r")
    warm_up_seeds = nl.SeedPoints([[0, 0, 0], [39, 39, 39]], [1, 2])
    nl.dirichlet(nl.Volume(image[99:139, 99:139, 99:139]), warm_up_seeds, memory_limit="9MB")

    start, volume = time.perf_counter(), nl.Volume(image, folder=directory / "work")
    labels = nl.dirichlet(volume, points, memory_limit=ADDRESS_SPACE_BYTES).volume
    labels.save(directory / "labels.ome.zarr")
    seconds, peak_bytes = time.perf_counter() - start, get_peak_resident_bytes()

    stroke = points.coordinates[points.ids == 2][0] + np.arange(1, 6)[:, None] * [0, 0, 1]
    points = nl.SeedPoints(np.r_[points.coordinates, stroke], np.r_[points.ids, [2] * len(stroke)])
    rerun_seconds, rerun = time_once(nl.dirichlet, volume, points, memory_limit=ADDRESS_SPACE_BYTES)
    return seconds, peak_bytes / 1e9, labels.n_solved, rerun_seconds, rerun.volume.n_solved


if __name__ == "__main__":
    run_benchmarks(__doc__, benchmark_agreement, benchmark_growth)
