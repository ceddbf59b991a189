"""The base class of results, which records the route that computed them."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BaseResult:
    """The attributes that the results of all methods share."""

    volume: Any = None
    """On the hierarchical route, the `LabelVolume` whose finest level is `labels`; else None."""

    @property
    def route(self) -> Literal["exact", "hierarchical"]:
        """The route that computed this result."""
        return "exact" if self.volume is None else "hierarchical"
