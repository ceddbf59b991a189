"""CL-Shape on real scans: Table 1 of its paper, off-center objects, support and speed."""

import functools
import warnings
from collections import defaultdict

import numpy as np
from skimage.feature import match_template
from skimage.segmentation import random_walker
from sklearn.cluster import spectral_clustering

import napari_laplacian as nl
from napari_laplacian.core.slices import make_slices
from napari_laplacian.methods.cl_shape.segmentation import project_fiedler_vector
from napari_laplacian.shapes.spatial_array import SpatialArray

from .common.datasets import load_cases, load_scan
from .common.measurement import time_best, time_once
from .common.runner import print_table, run_benchmarks
from .common.scores import compute_shape_error
from .common.speed_inputs import draw_strokes

DATASETS_2D = ("ventricles-2d", "hearts-2d")
DATASET_3D = "ventricles-3d"
PROJECTIONS = {"C_Z": "cluster", "C_S": "shape"}
MISS_THRESHOLD = 0.7
FULL_SCAN_ID = "1110"  # the scan in brain-t1.nii.gz


def benchmark_slices(data_directory):
    for name in DATASETS_2D:
        _print_error_table(data_directory, name, _run_2d_baselines)


def benchmark_volumes(data_directory):
    _print_error_table(data_directory, DATASET_3D, _run_fit_baselines)


def benchmark_placement(data_directory):
    """Move the objects off center. The parts `slices` and `volumes` give the centered errors."""
    rows = []
    for name in DATASETS_2D:
        model, cases = _train_model(data_directory, name)
        rows.append([f"{name} in a corner", *_score_cases(model, map(_move_to_corner, cases))])

    model, cases = _train_model(data_directory, DATASET_3D)
    rows.append([f"{DATASET_3D}, every fourth", *_score_cases(model, cases[::4])])
    rows.append(["the same in a corner", *_score_cases(model, map(_move_to_corner, cases[::4]))])

    model, _ = _train_model(data_directory, "ventricles-2d")
    brain = load_scan(data_directory, "brain-t1")
    crops = load_cases(data_directory, "ventricles-2d", pattern=f"{FULL_SCAN_ID}-*")
    full_slices = [
        _embed_in_slice(case, brain[..., int(name.split("-")[1])]) for name, case in crops.items()
    ]
    rows.append([f"ventricles-2d of scan {FULL_SCAN_ID}", *_score_cases(model, crops.values())])
    rows.append(["the same on whole slices", *_score_cases(model, full_slices)])
    print_table("Mean 1 − IoU off center", ["cases", "error", "missed"], rows)


def benchmark_noise(data_directory):
    rows = []
    for name in (*DATASETS_2D, DATASET_3D):
        model, cases = _train_model(data_directory, name)
        count = 2 if name == DATASET_3D else 20
        images = np.random.default_rng(0).normal(size=(count, *cases[0]["image"].shape))
        unsupported_count = sum(not nl.cl_shape(image, model).is_supported for image in images)
        rows.append([name, f"{unsupported_count} of {count}"])
    print_table("Images of pure noise", ["model", "flagged as unsupported"], rows)


def benchmark_speed(data_directory):
    rows = []
    for name in (*DATASETS_2D, DATASET_3D):
        model, cases = _train_model(data_directory, name)
        if name == DATASET_3D:
            images, peer, time_peer = [cases[0]["image"]], "random_walker", _time_random_walker
        else:
            images = [case["image"] for case in cases[::14]]
            peer, time_peer = "spectral_clustering", _time_spectral_clustering
        seconds = np.mean([time_best(nl.cl_shape, image, model)[0] for image in images])
        peer_seconds = np.mean([time_peer(image) for image in images])
        rows.append([name, seconds, peer, peer_seconds, peer_seconds / seconds])
    print_table("Seconds per case", ["set", "ours", "peer", "its time", "ratio"], rows)


def _time_random_walker(image):
    return time_best(random_walker, image, draw_strokes(image.shape))[0]


def _time_spectral_clustering(image):
    """Time the peer on the paper's graph, excluding the construction of that graph."""
    adjacency = nl.image_graph(image, weights="contour", topology="radius", radius=10).adjacency
    options = {"n_clusters": 2, "eigen_solver": "amg", "random_state": 0}
    return time_best(spectral_clustering, adjacency, **options)[0]


@functools.cache
def _train_model(data_directory, name):
    """Return a model of a dataset's `train` cases, and its `test` cases."""
    train_cases = load_cases(data_directory, name, "train").values()
    masks, images = ([case[key] for case in train_cases] for key in ("truth", "image"))
    seconds, model = time_once(nl.ShapeModel.train, masks, images)
    print(f"{name}: {model}, trained on {len(masks)} cases in {seconds:.1f} s")
    test_cases = list(load_cases(data_directory, name).values())
    nl.cl_shape(test_cases[0]["image"], model)  # loads the kernels
    return model, test_cases


def _print_error_table(data_directory, name, run_baselines):
    model, cases = _train_model(data_directory, name)
    records, unsupported_count = defaultdict(list), 0
    for case in cases:
        seconds, result = time_once(nl.cl_shape, case["image"], model)
        unsupported_count += not result.is_supported
        outputs = [*run_baselines(case["image"], model), ("CL-Shape, C_Z", seconds, result.labels)]
        for method, seconds, mask in outputs:
            records[method].append((compute_shape_error(mask, case["truth"]), seconds))
    rows = []
    for method, method_records in records.items():
        errors, times = np.transpose(method_records)
        miss_count = np.count_nonzero(errors > MISS_THRESHOLD)
        rows.append([method, errors.mean(), errors.std(), miss_count, times.mean()])
    title = f"{name}: 1 − IoU of {len(cases)} cases, of which CL-Shape flags {unsupported_count}"
    print_table(title, ["method", "error", "standard deviation", "missed", "seconds"], rows)


def _run_fit_baselines(image, model):
    """Yield the name, the seconds and the mask of each stage before the cut."""
    gray = SpatialArray(image, np.ones(image.ndim))
    fit_seconds, fits = time_once(model.fit_to_image, gray)
    yield "shape fit alone", fit_seconds, gray.rasterize_mesh(fits.vertices[0], fits.faces)
    prediction_seconds, interior = time_once(fits.predict_interior)
    mask = np.zeros(image.shape, bool)
    mask[interior.image_slices] = interior.values > 0.5
    yield "fit, then learned pixels, no cut", fit_seconds + prediction_seconds, mask


def _run_2d_baselines(image, model):
    """Yield the uncorrected cuts, the fit baselines, and CL-Shape with its other projection."""
    fit_baselines = list(_run_fit_baselines(image, model))
    _, fit_seconds, fitted_mask = fit_baselines[0]
    for name, border in [("plain NCut", 0), ("biased NCut", 3)]:
        cut_seconds, cut = time_once(nl.ncut, image, border=border)
        arguments = cut.eigenvectors[0].ravel(), cut.graph.degree, fitted_mask.ravel()
        for symbol, projection in PROJECTIONS.items():
            projection_seconds, mask = time_once(project_fiedler_vector, *arguments, projection)
            seconds = cut_seconds + projection_seconds + fit_seconds * (projection == "shape")
            yield f"{name}, {symbol}", seconds, mask.reshape(image.shape)
    yield from fit_baselines
    seconds, result = time_once(nl.cl_shape, image, model, projection="shape")
    yield "CL-Shape, C_S", seconds, result.labels


def _score_cases(model, cases):
    """Return the mean error, and the number of missed cases."""
    errors = [
        compute_shape_error(nl.cl_shape(case["image"], model).labels, case["truth"])
        for case in cases
    ]
    return np.mean(errors), f"{sum(error > MISS_THRESHOLD for error in errors)} of {len(errors)}"


def _move_to_corner(case):
    """Crop a case so that its object is 6 pixels from a corner, and pad the opposite sides."""
    starts = np.maximum(np.argwhere(case["truth"]).min(axis=0) - 6, 0)
    window, padding = tuple(slice(start, None) for start in starts), [(0, n) for n in starts + 40]
    image = np.pad(case["image"][window], padding, mode="edge")
    return {"image": image, "truth": np.pad(case["truth"][window], padding)}


def _embed_in_slice(case, scan_slice):
    """Return the case on the whole slice that it was cropped from, in the case's orientation."""
    for image in (np.rot90(view, k) for view in (scan_slice, scan_slice[::-1]) for k in range(4)):
        correlation = match_template(image.astype(float), case["image"].astype(float))
        if correlation.max() > 0.999:
            corner = np.unravel_index(correlation.argmax(), correlation.shape)
            truth = np.zeros(image.shape, bool)
            truth[make_slices(corner, np.add(corner, case["truth"].shape))] = case["truth"]
            return {"image": image, "truth": truth}
    raise ValueError("case is not a crop of scan_slice, in any orientation.")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # unsupported results are counted instead
    run_benchmarks(
        __doc__,
        benchmark_slices,
        benchmark_volumes,
        benchmark_placement,
        benchmark_noise,
        benchmark_speed,
    )
