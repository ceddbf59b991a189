"""The shape model file: plain arrays in an .npz archive, with a format name and a version."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ..core.atomic_write import write_atomically
from .appearance.appearance_model import AppearanceModel
from .appearance.perceptron import LayerWeights
from .appearance.pixel_features import count_pixel_features
from .appearance.profile_features import N_LINEAR, count_profile_features, get_context_shape
from .point_distribution import PointDistributionModel

FORMAT = "napari-laplacian shape model"
VERSION = 1
MAX_BYTES = 64_000_000
MAX_LANDMARKS = 2000

type _Archive = dict[str, np.ndarray]
type _ModelFields = tuple[PointDistributionModel, AppearanceModel | None, bool]


def write_model(
    path: Path, pdm: PointDistributionModel, appearance: AppearanceModel | None, any_size: bool
) -> None:
    """Write a model atomically. The keys are those of format 1, whatever the fields are named."""
    arrays: dict[str, Any] = {"mean": pdm.mean, "faces": pdm.faces, "modes": pdm.modes}
    arrays.update(size=pdm.size, step=pdm.step, pose_spread=pdm.pose_std, bend=pdm.warp_std)
    if appearance is not None:
        arrays.update(template=appearance.search_template, check=appearance.rescoring_template)
        arrays |= {f"profiles{i}": layer for i, layer in enumerate(appearance.boundary_network)}
        arrays |= {f"pixels{i}": layer for i, layer in enumerate(appearance.interior_network)}
    with write_atomically(path, overwrite=True) as staging_path, staging_path.open("wb") as file:
        # "format" is last, so that it is missing if a damaged archive's index ends early.
        np.savez(file, any_size=any_size, **arrays, version=VERSION, format=FORMAT)


def read_model(path: Path) -> _ModelFields:
    """Read the fields of a `ShapeModel`, and check that they are consistent."""
    message = f"{path} is not a shape model, or is damaged. Choose a file that ShapeModel saved."
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                _require_valid(
                    archive.zip is not None
                    and sum(entry.file_size for entry in archive.zip.infolist()) < MAX_BYTES
                    and archive.zip.testzip() is None
                )
                arrays = {key: np.asarray(array) for key, array in archive.items()}
            _require_valid(str(arrays.pop("format")) == FORMAT)
            if (version := int(arrays.pop("version"))) == VERSION:
                return _decode_model(arrays)
        except (
            ValueError, TypeError, LookupError, EOFError, OSError, MemoryError, RuntimeError,
            zipfile.BadZipFile, zlib.error,
        ) as error:  # fmt: skip
            raise ValueError(message) from error
    raise ValueError(
        f"{path} is a shape model of format {version}, and this napari-laplacian reads format "
        f"{VERSION}. Use the version that saved it, or train the model again."
    )


def _decode_model(arrays: _Archive) -> _ModelFields:
    _require_valid(all(a.dtype.kind in "biuf" and np.isfinite(a).all() for a in arrays.values()))
    mean, faces, modes, pose_std = (arrays[k] for k in ("mean", "faces", "modes", "pose_spread"))
    size, step, warp_std = (float(arrays[key]) for key in ("size", "step", "bend"))
    n_points, ndim = mean.shape
    _require_valid(ndim in (2, 3) and n_points <= MAX_LANDMARKS and modes.shape[1:] == mean.shape)
    _require_valid(faces.dtype.kind == "i" and faces.shape[1:] == (ndim,))
    _require_valid(np.array_equal(np.unique(faces), np.arange(n_points)))
    _require_valid(pose_std.shape == (2 * ndim - 2,) and min(size, step, warp_std, *pose_std) > 0)
    pdm = PointDistributionModel(mean, faces, modes, size, step, pose_std, warp_std)
    if "template" not in arrays:
        return pdm, None, bool(arrays["any_size"])

    search, rescoring, shape = arrays["template"], arrays["check"], get_context_shape(pdm)
    _require_valid(rescoring.shape == shape and search.shape == (*shape[:2], N_LINEAR))
    boundary = _decode_network(arrays, "profiles", count_profile_features(ndim))
    interior = _decode_network(arrays, "pixels", count_pixel_features(ndim))
    return pdm, AppearanceModel(search, boundary, rescoring, interior), bool(arrays["any_size"])


def _decode_network(arrays: _Archive, prefix: str, n_inputs: int) -> LayerWeights:
    layers = tuple(arrays[f"{prefix}{i}"] for i in range(sum(k.startswith(prefix) for k in arrays)))
    widths = [n_inputs, *(layer.shape[-1] for layer in layers)]
    shapes = [(widths[i] + 1, widths[i + 1]) for i in range(len(layers))]
    _require_valid(widths[-1] == 1 and [layer.shape for layer in layers] == shapes)
    return layers


def _require_valid(condition: bool) -> None:
    if not condition:
        raise ValueError("The arrays are not those of a shape model.")
