"""The Graph filter dock."""

from napari.components import ViewerModel

from ...jobs.methods.graph_filter import GRAPH_FILTER
from ..controls.job_form import JobForm
from .method_base import MethodWidget


class GraphFilterWidget(MethodWidget):
    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(JobForm(napari_viewer, [GRAPH_FILTER]))
        self.save_button.visible = self.recipes.export_button.visible = False
