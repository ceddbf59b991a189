"""The command line: each command from start to exit, compared with its function and a peer script.

A command and a script are whole processes that read the files, compute and save. The function is
timed in this process, after a first call. Each time is the best of two runs, or one long run.
"""

import itertools
import resource
import shutil
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel
import numpy as np
import tifffile
import zarr
from scipy import ndimage
from skimage import data, segmentation, transform

import napari_laplacian as nl
from napari_laplacian.core.geometry import Geometry
from napari_laplacian.files import read_image, write_labels

from .common.datasets import load_scan
from .common.runner import format_shape, print_table, run_benchmarks
from .common.speed_inputs import draw_strokes

EXECUTABLE = Path(sys.executable).with_name("napari-laplacian")
LARGE_SHAPES = [(512, 512), (4096, 4096), (256, 256, 256)]
MAX_REPEATED_SECONDS = 2
PEER_TIMEOUT_SECONDS = 15
MAX_PEER_PIXELS = 2**22
"""On more pixels, `random_walker` takes many gigabytes and does not finish."""

PEER_TEMPLATE = """from tifffile import imread, imwrite
image = imread({file_name!r})
{script}
imwrite('peer.tif', output)"""
RANDOM_WALKER_SCRIPT = """from skimage.segmentation import random_walker
output = random_walker(image, imread('seeds.tif'))"""
SPECTRAL_SCRIPT = """import numpy as np
from sklearn.cluster import spectral_clustering
from sklearn.feature_extraction.image import img_to_graph
graph = img_to_graph(image.astype(float))
graph.data = np.exp(-graph.data / graph.data.std()) + 1e-6
output = spectral_clustering(graph, n_clusters=2, random_state=0).reshape(image.shape)"""
WATERSHED_SCRIPT = """from scipy import ndimage
from skimage.morphology import h_maxima
from skimage.segmentation import watershed
distance = ndimage.distance_transform_edt(image)
output = watershed(-distance, ndimage.label(h_maxima(distance, 1))[0], mask=image > 0)"""
INPAINT_SCRIPT = """from skimage.restoration import inpaint_biharmonic
output = inpaint_biharmonic(image, imread('seeds.tif') > 0)"""
SLIC_SCRIPT = """from skimage.segmentation import slic
output = slic(image, 1000, compactness=0.1, sigma=1, channel_axis=None)"""


def benchmark_start(data_directory):
    commands = {
        "python -c 'import numpy'": [sys.executable, "-c", "import numpy"],
        "--help": [EXECUTABLE, "--help"],
        "dirichlet --help": [EXECUTABLE, "dirichlet", "--help"],
    }
    with TemporaryDirectory() as directory:
        rows = [[name, *_time_process(command, directory)] for name, command in commands.items()]
    print_table("Startup", ["command", "seconds", "CPU seconds"], rows)


def benchmark_small(data_directory):
    for _, function, _ in _generate_cases(_make_inputs(data_directory, (64, 64))):
        function()  # compiles the kernels
    _compare_commands(data_directory, [(64, 64)])


def benchmark_large(data_directory):
    _compare_commands(data_directory, LARGE_SHAPES)


def benchmark_training(data_directory):
    y, x = np.indices((64, 64)) - 32
    semi_axes = itertools.product((12, 16), (18, 21, 24))
    masks = [np.hypot(y / height, x / width) < 1 for height, width in semi_axes]
    noise = np.random.default_rng(0).normal(0, 0.2, (len(masks), 64, 64))
    images = ndimage.gaussian_filter(masks + noise, (0, 1, 1))
    with TemporaryDirectory() as directory:
        for index, (mask, image) in enumerate(zip(masks, images, strict=True)):
            tifffile.imwrite(Path(directory, f"{index}_mask.tif"), mask.astype(np.uint8))
            tifffile.imwrite(Path(directory, f"{index}.tif"), image)
        function_seconds, _ = _time_call(lambda: nl.ShapeModel.train(masks, list(images)))
        command = [EXECUTABLE, "train-shape", ".", "-o", "model.npz", "--overwrite"]
        row = ["train-shape", *_time_process(command, directory), function_seconds]
    print_table("Six examples of 64²", ["command", "seconds", "CPU seconds", "function"], [row])


def benchmark_files(data_directory):
    """Compare with bare libraries, which compress alike but write no pyramid and skip fsync."""
    labels = (_make_inputs(data_directory, (256,) * 3)["image"] // 40).astype(np.uint8)

    def write_nifti(path):
        nibabel.save(nibabel.Nifti1Image(labels.T, np.eye(4)), path)

    def read_nifti(path):
        return np.asarray(nibabel.load(path, mmap=False).dataobj)

    libraries = {
        ".tif": (partial(tifffile.imwrite, data=labels, compression="zlib"), tifffile.imread),
        ".nii": (write_nifti, read_nifti),
        ".nii.gz": (write_nifti, read_nifti),
        ".ome.zarr": (
            partial(zarr.create_array, data=labels, chunks=(32, 256, 256), overwrite=True),
            lambda path: zarr.open_array(path)[:],
        ),
    }

    def time_format(directory, extension, write_file, read_file):
        our_path, library_path = (Path(directory, stem + extension) for stem in ("ours", "library"))
        calls = [
            lambda: write_labels(our_path, labels, Geometry.from_components(3), overwrite=True),
            lambda: write_file(library_path),
            lambda: np.asarray(read_image(our_path).data),
            lambda: read_file(library_path),
        ]
        return [extension, *(_time_call(call)[0] for call in calls)]

    with TemporaryDirectory() as directory:
        rows = [time_format(directory, extension, *pair) for extension, pair in libraries.items()]
    print_table("Labels of 256³", ["format", "write", "bare library", "read", "bare library"], rows)


def _compare_commands(data_directory, shapes):
    rows = []
    for shape in shapes:
        inputs = _make_inputs(data_directory, shape)
        with TemporaryDirectory() as directory:
            for name, array in inputs.items():
                tifffile.imwrite(Path(directory, f"{name}.tif"), array, photometric="minisblack")
            for command_line, function, script in _generate_cases(inputs):
                name, *words = command_line.split()
                arguments = [word if word.startswith("--") else f"{word}.tif" for word in words]
                function_seconds, _ = _time_call(function)  # first, so that no command compiles
                command = [EXECUTABLE, name, *arguments, "-o", "results"]
                seconds, cpu_seconds = _time_process(command, directory)
                peer_seconds = _time_peer_script(script, arguments[0], directory) if script else ""
                times = seconds, cpu_seconds, function_seconds, seconds - function_seconds
                rows.append([name, format_shape(inputs[words[0]].shape), *times, peer_seconds])
    header = ["command", "shape", "seconds", "CPU seconds", "function", "difference", "peer script"]
    print_table("Commands", header, rows)


def _make_inputs(data_directory, shape):
    """Return by name a photo or a scan resized to `shape`, and the commands' other inputs."""
    source = data.retina()[..., 1] if len(shape) == 2 else load_scan(data_directory, "brain-t1")
    image = transform.resize(source, shape, preserve_range=True).astype(np.uint16)
    inputs = {"image": image, "seeds": draw_strokes(shape).astype(np.uint8)}
    if len(shape) == 2:
        y, x = np.indices(shape)
        inputs["disk"] = np.uint8(np.hypot(y / shape[0] - 0.5, x / shape[1] - 0.5) < 0.3)
        inputs["pairs"] = np.uint8(np.hypot(y % 64 - 32, abs(x % 64 - 32) - 11) < 14)
        inputs["stack"] = image.reshape(4, -1, shape[1]).repeat(2, axis=0)
        inputs["slices"] = np.zeros(inputs["stack"].shape, np.uint8)
        inputs["slices"][[0, -1]] = 1 + (inputs["stack"][[0, -1]] > image.mean())
    return inputs


def _generate_cases(inputs):
    """Yield each command line, the equivalent function call, and a peer's script or None."""
    image, seeds = inputs["image"], inputs["seeds"]
    is_huge = image.size > MAX_PEER_PIXELS
    script = None if is_huge else RANDOM_WALKER_SCRIPT
    yield "dirichlet image --seeds seeds", partial(nl.dirichlet, image, seeds), script
    if is_huge or image.ndim == 3:
        return

    def sample_with_retina():
        retina = nl.retina(image.shape, 1000)
        return retina.draw(retina.look(image), image.shape), retina.cells(image.shape)

    fill_slices = partial(nl.fill_slices, inputs["stack"], inputs["slices"])
    fill_holes = partial(nl.interpolate, np.zeros(image.shape, np.float32), image, seeds == 0)
    slic = partial(segmentation.slic, image, 1000, compactness=0.1, sigma=1, channel_axis=None)
    samples = nl.draw_samples(image.shape, 0.05)
    yield "fill-slices stack --slices slices", fill_slices, None
    yield "ncut image", partial(nl.ncut, image), SPECTRAL_SCRIPT
    yield "corrected-ncut image", partial(nl.corrected_ncut, image), None
    yield "isoperimetric image", partial(nl.isoperimetric, image), None
    yield "cl-shape image", lambda: nl.cl_shape(image, nl.ShapeModel.ellipse()), None
    yield "refine image --guide disk", partial(nl.cl_shape, image, inputs["disk"]), None
    yield "split pairs", partial(nl.split_objects, inputs["pairs"]), WATERSHED_SCRIPT
    yield "interpolate image --values seeds", partial(nl.interpolate, image, seeds, seeds > 0), None
    yield "fill-holes image --holes seeds", fill_holes, INPAINT_SCRIPT
    yield "smooth image", partial(nl.interpolate, image, image, samples), None
    yield "filter image", partial(nl.graph_filter, image), None
    yield "retina image --n-nodes=1000", sample_with_retina, None
    yield "superpixels image", slic, SLIC_SCRIPT


def _get_cpu_seconds():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def _time_call(call):
    """Return the wall time and the CPU time, including that of child processes."""
    times = []
    while len(times) < 2 and all(seconds < MAX_REPEATED_SECONDS for seconds, _ in times):
        wall_start, cpu_start = time.perf_counter(), _get_cpu_seconds()
        call()
        times.append((time.perf_counter() - wall_start, _get_cpu_seconds() - cpu_start))
    return min(times)


def _time_process(command, directory, timeout=None):
    def run_command():
        # A command skips an image whose results exist.
        shutil.rmtree(Path(directory, "results"), ignore_errors=True)
        subprocess.run(command, cwd=directory, check=True, capture_output=True, timeout=timeout)

    return _time_call(run_command)


def _time_peer_script(script, file_name, directory):
    command = [sys.executable, "-c", PEER_TEMPLATE.format(file_name=file_name, script=script)]
    try:
        return _time_process(command, directory, PEER_TIMEOUT_SECONDS)[0]
    except subprocess.TimeoutExpired:
        return f"over {PEER_TIMEOUT_SECONDS}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # they concern the results, which are not scored
    run_benchmarks(
        __doc__,
        benchmark_start,
        benchmark_small,
        benchmark_large,
        benchmark_training,
        benchmark_files,
    )
