"""Readers for the data directory, whose layout is in docs/benchmarks.md."""

import nibabel
import numpy as np
import tifffile

NUCLEI_SPACINGS = {"nuclei-2d": (1, 1), "nuclei-3d": (0.29, 0.26, 0.26)}


def load_cases(data_directory, name, split="test", pattern="*"):
    """Map each case's name, in sorted order, to a dictionary of its arrays."""
    directory = data_directory / name / split
    paths = sorted(directory.glob(f"{pattern}.npz"))
    if not paths:
        raise FileNotFoundError(f"{directory} has no {pattern}.npz. See docs/benchmarks.md.")
    cases = {}
    for path in paths:
        with np.load(path) as archive:
            cases[path.stem] = dict(archive)
    return cases


def load_scan(data_directory, name):
    """Read a NIfTI file's voxels in their stored axis order."""
    return np.asarray(nibabel.load(data_directory / "files" / f"{name}.nii.gz").dataobj)


def load_nuclei(data_directory, name):
    """Read a TIFF image of nuclei and its true labels."""
    stem = data_directory / "files" / name
    return tifffile.imread(f"{stem}.tif"), tifffile.imread(f"{stem}-labels.tif")


def crop_center(array, shape):
    starts = np.subtract(array.shape, shape) // 2
    return array[*map(slice, starts, starts + shape, strict=True)].copy()


def pad_center(array, side, mode):
    """Pad each axis evenly at both ends to the length `side`."""
    return np.pad(array, [((side - n) // 2, (side + 1 - n) // 2) for n in array.shape], mode)
