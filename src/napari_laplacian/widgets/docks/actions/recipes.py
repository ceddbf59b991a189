"""The Save recipe, Load recipe and Export CSV buttons."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from napari.layers import Image, Labels
from napari.utils.notifications import show_warning

from ....core.label_arrays import make_paintable_copy
from ....core.progress import Progress
from ....files import write_csv
from ....jobs.job import Job
from ....jobs.measurements import SizeTable, measure_job_labels
from ....jobs.recipes.document import RecipeDocument, read_document
from ....jobs.recipes.replay import build_job_from_recipe
from ....jobs.recipes.saving import save_recipe
from ....jobs.registry import load_method
from ....jobs.sources import PointSet, Source
from ...controls.file_dialogs import RECIPE_FILTERS, TABLE_FILTERS, ask_open_path, ask_save_path
from ...controls.layout import create_row
from ...execution.background_saver import BackgroundSaver
from ...execution.solve_controller import SolveController, snapshot_inputs
from ...layers.conversion import FILE_ORIGIN_KEY, get_layer_raster

# The dock that loads each method's recipes. The Split objects dock loads none.
_METHODS_BY_DOCK = {
    "Dirichlet": ("dirichlet", "fill-slices", "interpolate", "fill-holes", "smooth"),
    "NCut": ("ncut", "corrected-ncut"),
    "Isoperimetric": ("isoperimetric",),
    "CL-Shape": ("cl-shape", "refine"),
    "Graph filter": ("filter",),
    "Space-variant view": ("retina", "superpixels"),
}


class RecipeActions:
    """`get_labels` returns the layer that Export CSV measures."""

    def __init__(
        self, solver: SolveController, saver: BackgroundSaver, get_labels: Callable[[], Labels]
    ) -> None:
        self._solver, self._saver, self._get_labels = solver, saver, get_labels
        self._form = solver.form
        self.save_button = solver.create_result_button(
            "Save recipe…",
            "Save the settings and seeds of the result, to repeat it here or on many files.",
            self._save_recipe,
        )
        self.load_button = solver.runner.create_button(
            "Load recipe…", "Run a saved recipe on the selected image.", self._open_recipe
        )
        self.export_button = solver.create_result_button(
            "Export CSV…", "Save the size of each label, in the image's units.", self._export_sizes
        )
        self.widget = create_row(self.save_button, self.load_button, self.export_button)

    def load_recipe(self, document: RecipeDocument) -> None:
        """Fill the form from `document`, and run it. Nothing changes unless it fits the image."""
        method = load_method(document.method)
        if method not in self._form.method_box.choices:
            docks = [dock for dock, keys in _METHODS_BY_DOCK.items() if document.method in keys]
            remedy = f"Load it in the {docks[0]} dock" if docks else "Use `napari-laplacian run`"
            raise ValueError(f"This recipe is for the task “{method.name}”. {remedy}.")
        layer = self._find_image_layer(document.image.channel)
        image = get_layer_raster(layer)
        axes = document.resolve_axes(image)

        def read_job(progress: Progress) -> Job:
            progress("Reading the recipe's files", 0)
            job = build_job_from_recipe(document, image, axes)
            inputs = {name: _make_paintable(source) for name, source in job.inputs.items()}
            return replace(job, inputs=inputs)

        def run_job(job: Job) -> list[str]:
            self._form.load_job(job, layer, apply_voxel_size=document.image.voxel_size is not None)
            for message in worker.warnings:
                show_warning(message)
            self._solver.start_solve(job.choices)
            return []

        worker = self._solver.runner.start_task(read_job, run_job, input_layers=[layer])

    def _open_recipe(self) -> None:
        if path := ask_open_path("Load recipe", RECIPE_FILTERS):
            self.load_recipe(read_document(Path(path)))

    def _save_recipe(self) -> None:
        """Save the recipe of the result, or that of the form if there is no result yet."""
        result, image = self._find_result_layer(), self._form.image.box.layer
        job = result.metadata["recipe"].job if result else snapshot_inputs(self._form.read_job())
        if job.image.origin is None and ".nii" in (image.source.path or "").lower():
            raise ValueError(
                f"Another reader opened “{image.name}”, and may have reoriented it. To save a "
                "recipe, open it with the Laplacian reader."
            )
        if path := ask_save_path(image.name, RECIPE_FILTERS):
            note = "" if result is None else f"It repeats the run that produced “{result.name}”."
            if result is not None and not job.layout.covers_image:
                note += " It covers only the region of that run, not those of earlier runs."
            # The dialog has confirmed overwriting the recipe, which includes its seed files.
            write = partial(save_recipe, job, path, overwrite=path.exists())
            self._saver.start_save(path, lambda progress: write(progress=progress), note)

    def _export_sizes(self) -> None:
        """Measure the labels as they are now, including manual corrections."""
        layer = self._get_labels()
        if (result := self._find_result_layer()) is None:
            raise ValueError("There are no labels to measure yet. Press Run first.")
        labels, job = get_layer_raster(layer), result.metadata["recipe"].job
        export_label_sizes(partial(measure_job_labels, labels, job), layer.name, self._saver)

    def _find_result_layer(self) -> Any:
        """Return the labels of the selected method and image, or else its topmost result."""
        if self._form.image.box.layer is None:
            return None
        results = self._solver.get_result_layers()
        for layer in filter(None, [results.find_layer("labels"), *self._form.viewer.layers[::-1]]):
            job = getattr(layer.metadata.get("recipe"), "job", None)
            if results.contains_layer(layer) and job and job.method == self._form.method:
                return layer
        return None

    def _find_image_layer(self, channel: int | None) -> Image:
        """Return the selected image, or the layer that holds `channel` of the same file."""
        if (layer := self._form.image.box.layer) is None:
            raise ValueError("Open the image first, and choose it under Image.")
        origin = layer.metadata.get(FILE_ORIGIN_KEY)
        if origin is None or channel in (None, origin.channel):
            return layer
        if (layer := self._form.find_channel_layer(replace(origin, channel=channel))) is None:
            raise ValueError(f"This recipe is for channel {channel}, which is not open.")
        return layer


def _make_paintable(source: Source) -> Source:
    if isinstance(source, PointSet) or source.data.dtype.kind not in "biu":
        return source
    if source.origin is not None and source.origin.channel:
        return source
    return replace(source, data=make_paintable_copy(source.data), coarser=())


def export_label_sizes(
    measure: Callable[[Progress], SizeTable], name: str, saver: BackgroundSaver
) -> None:
    """Ask for a CSV file, and write the table that `measure` returns in the background."""
    if path := ask_save_path(name, TABLE_FILTERS):
        saver.start_save(path, lambda progress: write_csv(path, measure(progress), overwrite=True))
