"""Run a recipe on many images independently, skipping those whose results are up to date."""

import hashlib
import shutil
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from os.path import commonpath
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ...core.atomic_write import write_atomically
from ...core.progress import Progress, scale_progress
from ...files import Stored, read_image, split_extension, write_csv, write_image
from ..frames.frame import OutputKind
from ..hierarchical_route import VolumeCache
from ..measurements import measure_job_labels
from ..output import JobOutput
from ..registry import load_method
from ..running import run
from .document import Provenance, RecipeDocument, read_document
from .replay import build_image_raster, build_job_from_recipe

_RECORD_SUFFIX = ".recipe.toml"
_WORK_SUFFIX = ".unfinished"


@dataclass(frozen=True)
class Outcome:
    """The result of processing one image.

    Attributes
    ----------
    state : {"done", "skipped", "failed"}
        "skipped" means that the results were up to date.
    notes : tuple of str
        The warnings, followed by the error message if the image failed.
    """

    state: Literal["done", "skipped", "failed"]
    notes: tuple[str, ...] = ()


class Batch:
    """Applies a recipe to image files, one `process` call per image.

    For each image it writes ``NAME-labels.tif`` and the other outputs, and the record
    ``NAME.recipe.toml``. The hierarchical route resumes from the directory ``NAME.unfinished``.

    Parameters
    ----------
    document : RecipeDocument
        The recipe, as returned by `read_document`.
    files : sequence of Path
        The candidate images. Those that are inputs or earlier results are excluded.
    output_directory : Path
        The directory for the results. It is created if necessary.
    extension : str, optional
        The format of the results, such as ".ome.zarr". By default it follows each image's.
    overwrite : bool
        Whether to replace results that came from another recipe or other inputs.

    Attributes
    ----------
    images : list of Path
        The images to pass to `process`.
    excluded_count : int
        The number of `files` that were excluded.

    Examples
    --------
    >>> document = RecipeDocument(format=1, method="ncut")
    >>> batch = Batch(document, [Path("absent.tif")], getfixture("tmp_path"))
    >>> [batch.process(image).state for image in batch.images]
    ['failed']
    """

    def __init__(
        self,
        document: RecipeDocument,
        files: Sequence[Path],
        output_directory: Path,
        extension: str | None = None,
        overwrite: bool = False,
    ) -> None:
        self._document, self._extension, self._overwrite = document, extension, overwrite
        files = list({path.resolve(): path.absolute() for path in files}.values())
        paired = (set(document.list_input_paths(path)) - {path.resolve()} for path in files)
        inputs = set[Path]().union(*paired)
        # A glob such as *.tif also matches the seeds and the results next to the images.
        excluded = inputs | _find_recorded_results(output_directory)
        self.images = [path for path in files if path.resolve() not in excluded]
        self.excluded_count = len(files) - len(self.images)
        self._input_keys = set(map(_normalize_path, [*inputs, *self.images]))
        self._record_paths = _assign_record_paths(self.images, output_directory)

    def process(self, image: Path, progress: Progress | None = None) -> Outcome:
        """Process one of `images`. Errors and warnings are returned instead of raised.

        Parameters
        ----------
        image : Path
            An element of `images`.
        progress : callable, optional
            Called as ``progress(stage, fraction)``.

        Returns
        -------
        Outcome
        """
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            try:
                outcome = self._update_results(image, progress)
            except (ValueError, TypeError, OSError) as error:
                outcome = Outcome("failed", (str(error),))
            except Exception as error:
                outcome = Outcome("failed", (f"{type(error).__name__}: {error}",))
        messages = (str(warning.message) for warning in caught if warning.category is UserWarning)
        return Outcome(outcome.state, (*dict.fromkeys(messages), *outcome.notes))

    def _update_results(self, image: Path, progress: Progress | None) -> Outcome:
        if not image.exists():
            raise FileNotFoundError(f"{image} does not exist.")
        document, record_path = self._document, self._record_paths[image]
        fingerprint = document.compute_fingerprint(image)
        checksum = hashlib.sha256(f"{fingerprint} {self._extension}".encode()).hexdigest()
        old_results, is_unchanged = self._read_record(record_path, checksum)
        if is_unchanged and all(map(Path.exists, old_results)):
            return Outcome("skipped")

        read = cache(read_image)
        stored = read(image, as_labels=load_method(document.method).image_is_labels)
        job = build_job_from_recipe(document, *build_image_raster(document, stored, image), read)
        name = record_path.name.removesuffix(_RECORD_SUFFIX)
        work_directory = record_path.absolute().with_name(name + _WORK_SUFFIX)
        brick_directory = work_directory / fingerprint[:16]  # short, for Windows' path limit
        for stale in set(work_directory.glob("*")) - {brick_directory}:  # includes partial saves
            _remove_path(stale)
        solve_progress = scale_progress(progress, 0, 0.9)
        outputs = run(job, solve_progress, volume_cache=VolumeCache(brick_directory))

        record_path.parent.mkdir(parents=True, exist_ok=True)
        write_progress = scale_progress(progress, 0.9, 1)
        staging_directory = work_directory if work_directory.exists() else None
        with write_atomically(record_path, True, staging_directory) as staged_record:
            for title, output in outputs.items():
                stem = staged_record.with_name(f"{name}-{title.replace(' ', '-')}")
                extension = self._select_extension(image, output)
                _write_output(stem, extension, output, stored.nifti, image.name, write_progress)
            names = tuple(sorted(path.name for path in staged_record.parent.iterdir()))
            assert output.job is not None
            update = {"made": Provenance(checksum=checksum, files=names), "route": output.job.route}
            document.model_copy(update=update).write_toml(staged_record)
            for target in filter(Path.exists, map(record_path.with_name, names)):
                self._resolve_conflict(target, staged_record.with_name(target.name), is_unchanged)
            record_path.unlink(missing_ok=True)  # so that an interrupted move does not look done
        for stale in old_results:  # these would be mistaken for results of the new recipe
            if stale.name not in names and _normalize_path(stale) not in self._input_keys:
                _remove_path(stale)
        _remove_path(work_directory)
        return Outcome("done", (output.route_summary,) if output.route_summary else ())

    def _read_record(self, path: Path, checksum: str) -> tuple[list[Path], bool]:
        """Return the recorded results, and whether they came from the same recipe and inputs."""
        if not path.exists():
            return [], False
        record = read_document(path)
        made = record.made or Provenance(checksum="", files=())
        is_same_route = self._document.route in ("automatic", record.route)
        is_unchanged = is_same_route and made.checksum == checksum
        if not (is_unchanged or self._overwrite):
            raise FileExistsError(
                f"{path.parent} holds results of this image from another recipe or input. "
                "Add --overwrite to replace them, or choose another directory."
            )
        return [path.with_name(Path(name).name) for name in made.files], is_unchanged

    def _resolve_conflict(self, target: Path, staged: Path, is_unchanged: bool) -> None:
        """Keep the existing `target`, raise, or leave it to be replaced by `staged`."""
        if is_unchanged:  # the user may have corrected it
            _remove_path(staged)
        elif _normalize_path(target) in self._input_keys:
            raise FileExistsError(f"{target} is an input. Choose another directory.")
        elif not self._overwrite:
            raise FileExistsError(f"{target} exists. Add --overwrite to replace it.")

    def _select_extension(self, image: Path, output: JobOutput) -> str:
        if output.raster.rgb:
            return ".tif"
        if self._extension is not None:
            return self._extension
        if image.is_dir() or output.is_hierarchical:
            return ".ome.zarr"
        extension = split_extension(image)[1]
        return extension if extension.startswith((".nii", ".ome")) else ".tif"


def _write_output(
    stem: Path, extension: str, output: JobOutput, nifti: Any, image_name: str, progress: Progress
) -> None:
    """Write one file per channel of `output`, and for labels a CSV file of their sizes.

    `nifti` is the header of the source image, if it has one.
    """
    job, raster, is_labels = output.job, output.raster, output.kind == OutputKind.LABELS
    assert job is not None
    levels, geometry = (raster.data, *raster.coarser), raster.geometry
    pyramids, channel_axis = [levels], job.axes.channel_axis
    if channel_axis is not None and geometry.ndim == len(job.axes.letters):
        channels_first = [np.moveaxis(level, channel_axis, 0) for level in levels]
        pyramids = list(zip(*channels_first, strict=True))
        geometry = geometry.drop_axes(channel_axis)
    for number, pyramid in enumerate(pyramids, start=1):
        path = f"{stem}-{number}{extension}" if len(pyramids) > 1 else f"{stem}{extension}"
        stored = Stored(pyramid[0], geometry, is_labels, raster.rgb, (), nifti, pyramid[1:])
        write_image(path, stored, progress=scale_progress(progress, 0, 0.6))
    if is_labels:
        table = measure_job_labels(raster, job, scale_progress(progress, 0.6, 1))
        write_csv(f"{stem}.csv", {"image": [image_name] * len(table["label"]), **table})


def _normalize_path(path: Path) -> str:
    """Return a key that is equal for paths to one file on a case-insensitive file system."""
    return str(path.resolve()).casefold()


def _find_recorded_results(directory: Path) -> set[Path]:
    results: set[Path] = set()
    for record_path in directory.glob(f"*{_RECORD_SUFFIX}"):
        with suppress(ValueError, OSError):  # reported when its image is processed
            if made := read_document(record_path).made:
                results |= {(directory / name).resolve() for name in made.files}
    return results


def _assign_record_paths(images: Sequence[Path], output_directory: Path) -> dict[Path, Path]:
    """Disambiguate images with equal stems by subdirectory, and within one by extension."""
    stems = {image: split_extension(image)[0] for image in images}
    stem_counts = Counter(stem.casefold() for stem in stems.values())
    sibling_counts = Counter((image.parent, stem.casefold()) for image, stem in stems.items())
    ambiguous = {image for image in images if stem_counts[stems[image].casefold()] > 1}
    root = commonpath([image.resolve().parent for image in ambiguous]) if ambiguous else ""
    record_paths = {}
    for image, stem in stems.items():
        subdirectory = image.resolve().parent.relative_to(root) if image in ambiguous else ""
        name = image.name if sibling_counts[image.parent, stem.casefold()] > 1 else stem
        record_paths[image] = output_directory / subdirectory / (name + _RECORD_SUFFIX)
    return record_paths


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
