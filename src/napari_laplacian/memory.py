"""The limit on a call's memory, which is checked before anything is allocated."""

from typing import Annotated

from .core.parameters import AdvancedSetting

MemoryLimit = Annotated[
    int | float | str,
    AdvancedSetting(
        "Memory limit",
        "A job that needs more memory than this takes the hierarchical route if its method has "
        "one, and is otherwise refused before it starts.",
        minimum=1,
    ),
]
_DEFAULT_GIGABYTES = 8
DEFAULT_MEMORY_LIMIT = f"{_DEFAULT_GIGABYTES}GB"


class TooLarge(ValueError):
    """A call needs more memory than its `memory_limit` allows."""


def check_memory_limit(required_bytes: float, memory_limit: MemoryLimit, hint: str = "") -> float:
    """Return the bytes of `memory_limit` that remain, or raise `TooLarge` ending in `hint`."""
    if required_bytes > (limit_bytes := parse_memory_limit(memory_limit)):
        raise TooLarge(
            f"This needs about {required_bytes / 1e9:.3g} GB, and memory_limit is "
            f"{limit_bytes / 1e9:.3g} GB. Crop or downsample the image, or raise the memory "
            f"limit. {hint}".rstrip()
        )
    return limit_bytes - required_bytes


def parse_memory_limit(memory_limit: MemoryLimit) -> int:
    """Convert a number of bytes, or a size such as "4GB", to bytes."""
    if not isinstance(memory_limit, str):
        return int(memory_limit)
    if memory_limit == DEFAULT_MEMORY_LIMIT:
        return _DEFAULT_GIGABYTES * 10**9
    from dask.utils import parse_bytes  # slow to import, and most calls need no dask

    try:
        return parse_bytes(memory_limit)
    except ValueError:
        raise ValueError(
            f"memory_limit must be a number of bytes or a size such as '4GB', not {memory_limit!r}."
        ) from None
