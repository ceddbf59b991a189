"""The keywords that say how an image becomes a graph, which most public functions take."""

from dataclasses import dataclass, fields
from typing import Annotated

from numpy.typing import ArrayLike

from ..core.parameters import AdvancedSetting, Setting
from ..graphs.topologies.topology import TopologyName
from ..graphs.weights.affinities import WeightKind

WeightsSetting = Annotated[
    WeightKind,
    Setting(
        "Boundaries",
        "What separates objects: a step in intensity or color, a bright or dark ridge such as a "
        "membrane, a step in strong noise, or the strongest contour between two pixels. With "
        "probability, the image is a classifier's boundary probability map.",
    ),
]
Beta = Annotated[
    float,
    Setting(
        "Edge sensitivity",
        "Higher values stop at fainter boundaries, and lower values give smoother outlines. "
        "At 0 only distance counts.",
        minimum=0,
        maximum=100,
    ),
]
TopologySetting = Annotated[
    TopologyName,
    AdvancedSetting(
        "Connections",
        "Which pixels are connected: neighbors along the axes (lattice), also diagonal ones "
        "(full), those on rays up to a radius, a pyramid of coarser images, which helps on "
        "blurred edges, or a lattice with random shortcuts (small world).",
    ),
]
Radius = Annotated[
    int,
    AdvancedSetting(
        "Connection radius",
        "The maximum edge length of the radius topology, in pixels of the finest axis.",
        minimum=1,
        maximum=100,
    ),
]
Shortcuts = Annotated[
    int,
    AdvancedSetting(
        "Shortcuts",
        "The number of random pixel pairs that the small world topology connects.",
        minimum=0,
        maximum=100_000,
    ),
]
DEFAULT_WEIGHTS: WeightKind = "step"
DEFAULT_BETA = 1.0
DEFAULT_TOPOLOGY: TopologyName = "lattice"
DEFAULT_RADIUS = 10
DEFAULT_SHORTCUTS = 200
DEFAULT_NEIGHBOR_COUNT = 10  # in the graph of a point set


@dataclass(frozen=True)
class GraphOptions:
    """The values of those keywords in one call. `image_graph` documents them."""

    spacing: ArrayLike | None = None
    channel_axis: int | None = None
    rgb: bool | None = None
    mask: ArrayLike | None = None
    weights: WeightKind = DEFAULT_WEIGHTS
    beta: float = DEFAULT_BETA
    topology: TopologyName = DEFAULT_TOPOLOGY
    radius: int = DEFAULT_RADIUS
    shortcuts: int = DEFAULT_SHORTCUTS

    def check_all_default(self) -> None:
        """Raise `ValueError` if an option is set, since an existing `Graph` would ignore it."""
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not None and (field.default is None or value != field.default):
                raise ValueError(
                    f"{field.name} applies to an image, not to a Graph, whose weights are fixed. "
                    f"Pass the image instead, or pass {field.name} to image_graph."
                )
