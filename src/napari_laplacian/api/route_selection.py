"""Select the exact or the hierarchical route, from a memory estimate and before any work."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..core.memory_costs import MIN_BYTES_PER_PIXEL
from ..core.routes import Route
from ..graphs.graph import Graph
from ..memory import MemoryLimit, check_memory_limit, parse_memory_limit
from .image_graph import GraphPlan, plan_graph
from .validation import MAX_PIXELS, is_lazy, is_pyramid
from .volume import Volume

type Arguments = Mapping[str, Any]
"""The arguments of a call to a public function, by name."""

type MemoryEstimator = Callable[..., int]
"""A method's `estimate_peak_bytes(plan, **arguments)`."""

_NEEDS_LATTICE = "The hierarchical route, for large images, needs topology='lattice'."


def select_route(
    peak_bytes: float, n_pixels: int, memory_limit: MemoryLimit, exact_only_reason: str | None
) -> Route:
    """Select the exact route if its `peak_bytes` fit in `memory_limit`, else the hierarchical one.

    An `exact_only_reason`, even an empty one, rules the hierarchical route out. A call that does
    not fit then raises `TooLarge`, whose message ends with that reason.
    """
    if exact_only_reason is not None:
        check_memory_limit(peak_bytes, memory_limit, exact_only_reason)
        return "exact"
    fits = peak_bytes <= parse_memory_limit(memory_limit) and n_pixels <= MAX_PIXELS
    return "exact" if fits else "hierarchical"


def plan_exact_route(
    image: Any, estimator: MemoryEstimator, arguments: Arguments, ndim: int | None
) -> tuple[GraphPlan, int]:
    """Return the graph's plan and the peak bytes. A lazy mask is read only if it could matter."""
    plan, limit = plan_graph(image, arguments, ndim), parse_memory_limit(arguments["memory_limit"])
    mask, min_bytes = plan.options.mask, MIN_BYTES_PER_PIXEL * plan.layout.n_pixels
    if is_lazy(mask) and min_bytes <= limit < estimator(plan, **arguments):
        plan = plan_graph(image, {**arguments, "mask": np.asarray(mask)}, ndim)
    return plan, estimator(plan, **arguments)


def prepare_route(
    estimator: MemoryEstimator, arguments: Arguments, ndim: int | None
) -> GraphPlan | Volume:
    """Return a plan for the exact route, which fits in memory, or a `Volume` for the other route.

    `ndim` is the number of spatial axes that the call's other arguments imply.
    """
    image, spacing, mask = (arguments[name] for name in ("image", "spacing", "mask"))
    reason = None if arguments.get("topology", "lattice") == "lattice" else _NEEDS_LATTICE
    if isinstance(image, Volume):
        if reason:
            raise ValueError(reason)
        for name in ("spacing", "channel_axis", "rgb", "mask"):
            if arguments[name] is not None:
                raise ValueError(f"{name} applies to an image, not to a Volume. Pass it to Volume.")
        return image.match_ndim(ndim)

    if not (is_lazy(image) or is_pyramid(image)):  # the caller does not expect lazy results
        reason = "" if isinstance(image, Graph) else "Or pass Volume(image), to solve it in bricks."
    finest = image[0] if is_pyramid(image) else image
    plan, peak_bytes = plan_exact_route(finest, estimator, arguments, ndim)
    if select_route(peak_bytes, plan.layout.n_pixels, arguments["memory_limit"], reason) == "exact":
        return plan
    axis, rgb = plan.layout.channel_axis, plan.layout.is_rgb
    return Volume(image, spacing=spacing, channel_axis=axis, rgb=rgb, mask=mask)
