"""The description of one computation: a method, its image, its inputs and its settings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, get_args

from ..core.memory_costs import MIN_BYTES_PER_PIXEL, RESULT_BYTES_PER_PIXEL
from ..core.routes import Route
from ..core.slices import get_slices_shape
from ..memory import DEFAULT_MEMORY_LIMIT, MemoryLimit, check_memory_limit, parse_memory_limit
from .axes import Axes, FrameIndex
from .cut_selection import CutSelection
from .frames.layout import FrameLayout
from .frames.nodes import NODES
from .frames.seed_propagation import PROPAGATED_INPUT
from .method import Method
from .regions import Region
from .sources import Raster, Source

_EXACT_ONLY_SETTINGS = ("topology", "islands", "probability", "edge_weights")


@dataclass(frozen=True)
class Job:
    """A method applied to an image: what a widget, a recipe or a command computes with `run`.

    Parameters
    ----------
    method : Method
        The method, such as `napari_laplacian.jobs.dirichlet.SEGMENT`.
    image : Raster
        The image, with its geometry and any pyramid levels.
    axes : Axes
        Which axes of `image` are time, channels and space.
    inputs : mapping of str to Raster or PointSet, optional
        The method's other inputs by name, such as "seeds". They are aligned in world coordinates.
    settings : mapping of str to object, optional
        The method's settings by name. The others keep their defaults.
    choices : mapping of tuple of int to CutSelection, optional
        For an unseeded cut, the slider values that were chosen for each frame.
    channels : tuple of Raster, optional
        Further channels of the image.
    level : int, optional
        The pyramid level to solve. 0 is the finest.
    region : Region, optional
        The region of interest. The default is the whole image.
    intensity : (float, float), optional
        Pixels outside this range of values are masked out.
    carry : bool, optional
        Whether each frame's labels provide the seeds for the next frame.
    route : {"automatic", "exact", "hierarchical"}, optional
        "automatic" takes the exact route if it fits in the `memory_limit` setting.

    Raises
    ------
    ValueError, TypeError
        If an argument is invalid, or the arguments contradict each other.
    TooLarge
        If the shapes alone show that no permitted route fits in the memory limit.

    Examples
    --------
    >>> import numpy as np
    >>> from napari_laplacian.core.geometry import Geometry
    >>> from napari_laplacian.jobs.dirichlet import SEGMENT
    >>> image = Raster(np.array([[0, 0, 9]]), Geometry.from_components(2))
    >>> seeds = Raster(np.array([[1, 0, 2]]), image.geometry)
    >>> Job(SEGMENT, image, Axes("YX"), {"seeds": seeds}, {"beta": 2}).route
    'automatic'
    """

    method: Method
    image: Raster
    axes: Axes
    inputs: Mapping[str, Source] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    choices: Mapping[FrameIndex, CutSelection] = field(default_factory=dict)
    channels: tuple[Raster, ...] = ()
    level: int = 0
    region: Region = field(default_factory=Region)
    intensity: tuple[float, float] | None = None
    carry: bool = False
    route: Route = "automatic"

    def __post_init__(self) -> None:
        self.axes.validate_image(self.image)
        method, parameters = self.method, self.method.parameters
        unknown_inputs = self.inputs.keys() - {spec.name for spec in method.inputs}
        if unknown := (self.settings.keys() - parameters) | unknown_inputs:
            raise ValueError(f"{method.name} takes no {', '.join(sorted(unknown))}.")
        for name, value in self.settings.items():
            parameters[name].validate_value(value)
        for spec in method.inputs:
            if spec.required and spec.name not in self.inputs:
                raise ValueError(f"Choose a layer for {spec.label}. {spec.help}")
        if self.channels and (self.image.rgb or self.axes.channel_axis is not None):
            raise ValueError("The image already has channels. Choose no other layers as channels.")
        if self.intensity and not self.intensity[0] <= self.intensity[1]:
            raise ValueError(f"The intensity range must go from low to high, not {self.intensity}.")
        if self.carry and PROPAGATED_INPUT not in self.inputs:
            raise ValueError(f"{method.name} has no seeds to carry from frame to frame.")
        if self.route not in get_args(Route):
            raise ValueError(f"route must be one of {get_args(Route)}, not {self.route!r}.")
        if self.route == "hierarchical" and (reason := self._find_unsupported_option()):
            raise ValueError(reason)
        if self.region.margin is not None:  # its size depends on the seeds, which `run` reads
            if not any(spec.required for spec in method.inputs):
                raise ValueError(f"margin needs seeds, and {method.name} has no seeds. Use a box.")
        else:  # fail before any input is copied
            required_bytes, reason = self.estimate_min_bytes(), self.get_exact_only_reason()
            if reason is not None:
                check_memory_limit(required_bytes, self.memory_limit, reason)

    @cached_property
    def sources(self) -> dict[str, Source]:
        """The inputs without a channel axis, so that a seed counts on whichever channel it is."""
        sources, axis = dict(self.inputs), self.axes.channel_axis
        for name, source in self.inputs.items():
            if axis is not None and source.geometry.ndim == self.image.geometry.ndim:
                sources[name] = source.collapse_axis(axis)
        return sources

    @cached_property
    def layout(self) -> FrameLayout:
        max_bytes = 0 if self.route == "hierarchical" else parse_memory_limit(self.memory_limit) / 2
        layout = FrameLayout.from_region(self.image, self.axes, self.region, self.level, max_bytes)
        if self.region.margin is None:
            return layout
        seeds = [self.sources[spec.name] for spec in self.method.inputs if spec.required]
        return layout.crop_to_sources(seeds, self.region.margin)

    @property
    def unit(self) -> str:
        """The unit of `layout.spacing`."""
        return self.axes.get_spatial_geometry(self.image.geometry).units[-1]

    @property
    def memory_limit(self) -> MemoryLimit:
        limit: MemoryLimit = self.settings.get("memory_limit", DEFAULT_MEMORY_LIMIT)
        return limit

    def get_all_settings(self) -> dict[str, Any]:
        """Return `settings`, completed with the method's defaults."""
        parameters = self.method.parameters.items()
        return {name: self.settings.get(name, parameter.default) for name, parameter in parameters}

    def estimate_stack_bytes(self) -> int:
        """Estimate the memory of the results beyond the frame that is being solved."""
        n_stored = math.prod(get_slices_shape(self.layout.result_window))
        return RESULT_BYTES_PER_PIXEL * (n_stored - math.prod(self.layout.frame_shape))

    def estimate_min_bytes(self) -> int:
        """Return a lower bound on the exact route's memory, for which nothing is read."""
        pixel_bytes = MIN_BYTES_PER_PIXEL + RESULT_BYTES_PER_PIXEL
        return pixel_bytes * math.prod(self.layout.frame_shape) + self.estimate_stack_bytes()

    def get_exact_only_reason(self) -> str | None:
        """Return None if the hierarchical route is allowed, else a hint for `TooLarge`."""
        if not self.method.has_hierarchical_route:
            return ""
        if self.route == "exact":
            return "Or change the route from exact to automatic."
        return self._find_unsupported_option()

    def assign_route(self, route: Route) -> Self:
        """Return the job with `route` recorded, if its method has more than one."""
        if route == self.route or not self.method.has_hierarchical_route:
            return self
        job = replace(self, route=route)
        # Reuse the layout, since computing it may read all the seeds.
        max_bytes = 0 if route == "hierarchical" else self.layout.max_result_bytes
        vars(job)["layout"] = replace(self.layout, max_result_bytes=max_bytes)
        return job

    def _find_unsupported_option(self) -> str | None:
        """Describe what keeps this job off the hierarchical route, with the remedy."""
        prefix = "The hierarchical route, for large images, cannot"
        if not self.method.has_hierarchical_route:
            return f"{prefix} do “{self.method.name}”. Choose another route."
        if self.carry:
            return f"{prefix} carry seeds from frame to frame. Provide seeds in every frame."
        if NODES.name in self.inputs:
            return f"{prefix} use the Nodes input. Clear that input."
        for name in filter(self.settings.__contains__, _EXACT_ONLY_SETTINGS):
            if self.settings[name] != (parameter := self.method.parameters[name]).default:
                default = "off" if parameter.default is False else parameter.default
                return f"{prefix} apply “{parameter.setting.label}”. Set it back to {default}."
        return None
