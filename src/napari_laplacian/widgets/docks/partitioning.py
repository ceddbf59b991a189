"""The NCut and Isoperimetric docks: unseeded partitioning, whose labels two sliders adjust."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from magicgui.widgets import PushButton
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Points

from ...jobs.axes import FrameIndex
from ...jobs.cut_selection import CutSelection, apply_cut_selections
from ...jobs.frames.frame import OutputKind
from ...jobs.frames.inputs import InputSpec
from ...jobs.job import Job
from ...jobs.method import Method
from ...jobs.methods.partitioning import CORRECTED_NCUT, GROUND, GROUPS, ISOPERIMETRIC, NCUT
from ...jobs.output import JobOutput
from ...methods.corrected_ncut.multilevel_search import CorrectedResult
from ...methods.partitioning.result import CutResult
from ..controls.cut_sliders import CutSliders
from ..controls.job_form import JobForm
from ..execution.solve_controller import Outputs
from ..execution.warm_up import MATPLOTLIB_MODULES, preload_modules
from ..execution.worker import TaskWorker
from ..layers.conversion import get_layer_geometry
from ..layers.results import ResultLayers
from .method_base import MethodWidget

_DEFAULT_MAX_SEGMENTS = 5  # the range of the Count slider; it changes no label


@dataclass
class _AdjustableResult:
    """The cuts of the last solve. `labels` is a copy, which painting on the layer cannot change."""

    job: Job
    image: Image
    labels: np.ndarray
    cuts: dict[FrameIndex, CutResult]
    displayed_frame: FrameIndex | None = None
    pending_selections: dict[FrameIndex, CutSelection] = field(default_factory=dict)
    worker: TaskWorker[np.ndarray] | None = None


class PartitioningWidget(MethodWidget):
    """The sliders act on the displayed frame, which a worker relabels without a new solve."""

    def __init__(self, viewer: ViewerModel, methods: Sequence[Method], name_prefix: str) -> None:
        super().__init__(JobForm(viewer, methods), name_prefix)
        self.form.get_control("max_segments").value = _DEFAULT_MAX_SEGMENTS
        self._result: _AdjustableResult | None = None
        self.sliders = CutSliders(viewer)
        self.result_tools.append(self.sliders.widget)
        self.sliders.selection_changed.connect(self._on_selection_changed)
        self.solver.started.connect(self._discard_result)  # the new solve needs the memory
        self.cleanups.callback(self._discard_result)
        viewer.dims.events.point.connect(self._show_displayed_frame)
        self.cleanups.callback(viewer.dims.events.point.disconnect, self._show_displayed_frame)
        viewer.events.theme.connect(self.sliders.apply_theme)
        self.cleanups.callback(viewer.events.theme.disconnect, self.sliders.apply_theme)
        preload_modules(*MATPLOTLIB_MODULES)

    def add_annotation_button(
        self, text: str, instruction: str, spec: InputSpec, add_layer: Callable[[str], Layer]
    ) -> PushButton:
        """Add a button that activates the layer of the input `spec`, adding one if necessary."""
        selector = self.form.inputs[spec]

        def annotate_input() -> None:
            if not isinstance(selector.box.layer, Labels | Points):
                selector.assign_layer(add_layer(spec.name))
            self.start_annotation(selector.box.layer, instruction)

        button = self.runner.create_button(text, instruction, annotate_input)
        self.input_tools.append(button)
        return button

    def show_results(self, job: Job, layers: ResultLayers, outputs: Outputs) -> list[str]:
        messages, output = super().show_results(job, layers, outputs), outputs["labels"]
        if output.is_hierarchical:
            self.sliders.widget.visible = False
        else:
            labels = output.raster.data.copy()
            self._result = _AdjustableResult(output.job or job, layers.image, labels, output.cuts)
            self._show_displayed_frame()
        return messages

    def describe_results(self, job: Job, outputs: Outputs) -> list[str]:
        if (output := outputs["labels"]).is_hierarchical:
            return ["The sliders do not apply to this route: set Regions, and run again."]
        counts = np.ravel(output.raster.data.max(job.axes.spatial_axes))
        counts = counts[counts > 0]
        min_count, max_count = int(counts.min()), int(counts.max())
        if "T" not in job.axes.letters:
            if max_count == 1 and job.settings.get("n_segments", 2) is None:
                return ["No distinct region was found. Raise Count to see the likeliest ones."]
            return [f"{max_count} region{'s' * (max_count > 1)}."]
        text = f"{min_count}{f' to {max_count}' * (max_count > min_count)} regions per frame."
        text += " The sliders change the displayed frame."
        if len(output.cuts) < len(counts):
            text += f" They cover the first {len(output.cuts)} frames: raise Memory limit for more."
        return [text]

    def on_layer_removing(self, layer: Layer) -> None:
        super().on_layer_removing(layer)
        if self._result is not None and layer == self._result.image:
            self._discard_result()
            self.sliders.widget.visible = False

    def _discard_result(self) -> None:
        self._result, self.sliders.widget.enabled = None, False

    def _show_displayed_frame(self) -> None:
        if (result := self._result) is None or result.image not in self.viewer.layers:
            return
        frame = result.job.axes.get_frame_index(result.image.world_to_data(self.viewer.dims.point))
        if frame == result.displayed_frame:
            return
        result.displayed_frame = frame
        if (cut := result.cuts.get(frame)) is None:
            self.sliders.widget.enabled = False
        else:
            selection = result.job.choices.get(frame, CutSelection(cut.n_segments))
            selection = result.pending_selections.get(frame, selection)
            self.sliders.show_cut(cut, selection)

    def _on_selection_changed(self, selection: CutSelection) -> None:
        if (result := self._result) is not None and result.displayed_frame in result.cuts:
            result.pending_selections[result.displayed_frame] = selection
            self._start_relabeling(result)

    def _start_relabeling(self, result: _AdjustableResult) -> None:
        """Apply the newest selection of each frame, unless a worker is still running."""
        if result.worker is not None or not result.pending_selections:
            return
        selections, result.pending_selections = result.pending_selections, {}
        layout, labels = result.job.layout, result.labels
        changes = {frame: (result.cuts[frame], selections[frame]) for frame in selections}
        result.job = replace(result.job, choices={**result.job.choices, **selections})
        result.worker = TaskWorker(
            lambda _: apply_cut_selections(layout, labels, changes), self._on_relabeled
        )

    def _on_relabeled(self, worker: TaskWorker[np.ndarray]) -> None:
        if (result := self._result) is None or worker is not result.worker:
            return
        result.worker = None
        with self.runner.report_errors():
            result.labels = worker.future.result()
            # The layer may have been moved or rescaled since the solve.
            image = replace(result.job.image, geometry=get_layer_geometry(result.image))
            job = replace(result.job, image=image)
            output = JobOutput.from_array(job, OutputKind.LABELS, result.labels.copy())
            messages = self.solver.get_result_layers(result.image).show_outputs({"labels": output})
            # While a slider is dragged, an earlier message must stay long enough to be read.
            if messages or self.runner.status_label.value.startswith("Done"):
                self.runner.set_status(" ".join(messages))
        self._start_relabeling(result)


class NCutWidget(PartitioningWidget):
    """Find regions from the eigenvectors of the graph Laplacian."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer, [NCUT, CORRECTED_NCUT], "NCut")
        text = "Paint what must stay in one region, with a new label (M) for each group. Then Run."
        add_layer = self.form.image.add_labels_layer
        self.groups_button = self.add_annotation_button("Paint groups", text, GROUPS, add_layer)

    def describe_results(self, job: Job, outputs: Outputs) -> list[str]:
        messages = super().describe_results(job, outputs)
        match list(outputs["labels"].cuts.values()):
            case [CorrectedResult(cut_value=cost, plain_cut_value=plain)]:
                messages.append(f"The cut costs {cost:.3g}, and {plain:.3g} with no correction.")
        return messages


class IsoperimetricWidget(PartitioningWidget):
    """Find regions with a small boundary relative to their volume."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer, [ISOPERIMETRIC], "isoperimetric")
        text = "Click inside an object, and Run. The plot's first deep minimum outlines it."
        add_layer = self.form.image.add_points_layer
        self.ground_button = self.add_annotation_button("Place ground", text, GROUND, add_layer)
