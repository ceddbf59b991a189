"""The keys by which recipes and the command line refer to the methods.

A method is imported only when it is loaded, so that listing the methods is fast.
"""

import pkgutil
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .method import Method


class MethodEntry(NamedTuple):
    """A `Method`'s location as module:name relative to this package, and its command's help."""

    import_path: str
    summary: str


METHODS = {
    "dirichlet": MethodEntry("dirichlet:SEGMENT", "Segment from seeds."),
    "fill-slices": MethodEntry(
        "methods.slice_interpolation:FILL_SLICES", "Fill a volume from a few labeled slices."
    ),
    "ncut": MethodEntry("methods.partitioning:NCUT", "Find regions by normalized cuts."),
    "corrected-ncut": MethodEntry(
        "methods.partitioning:CORRECTED_NCUT", "Bipartition with a corrected Laplacian."
    ),
    "isoperimetric": MethodEntry("methods.partitioning:ISOPERIMETRIC", "Find compact regions."),
    "cl-shape": MethodEntry("methods.cl_shape:FIND_SHAPE", "Find one object of a known shape."),
    "refine": MethodEntry("methods.cl_shape:REFINE_MASK", "Refine a rough mask."),
    "split": MethodEntry(
        "methods.split_objects:SPLIT_OBJECTS", "Split the touching objects of masks or labels."
    ),
    "interpolate": MethodEntry(
        "methods.interpolation:INTERPOLATE_VALUES", "Interpolate known values, respecting edges."
    ),
    "fill-holes": MethodEntry("methods.interpolation:FILL_HOLES", "Inpaint holes."),
    "smooth": MethodEntry("methods.interpolation:SMOOTH", "Smooth, keeping edges."),
    "filter": MethodEntry("methods.graph_filter:GRAPH_FILTER", "Filter along a graph's edges."),
    "retina": MethodEntry("methods.space_variant:RETINA", "Sample an image as a retina does."),
    "superpixels": MethodEntry("methods.space_variant:SUPERPIXELS", "Group similar pixels."),
}


def load_method(key: str) -> Method:
    method: Method = pkgutil.resolve_name(f"{__package__}.{METHODS[key].import_path}")
    return method


def get_method_key(method: Method) -> str:
    return next(key for key in METHODS if load_method(key).name == method.name)
