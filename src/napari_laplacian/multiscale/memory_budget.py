"""The sizes of blocks (the unit of reading) and bricks (the unit of solving) for a memory limit."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from ..core.memory_costs import BRICK_BYTES_PER_CHANNEL, BRICK_BYTES_PER_NODE
from ..core.slices import Window
from ..memory import MemoryLimit, check_memory_limit, parse_memory_limit
from ..solver.linear import BLOCK_WIDTHS, BYTES_PER_BLOCK_ENTRY
from .level import PyramidLevel

type BlockIndex = tuple[int, ...]

MAX_BRICK_NODES = 3_000_000
"""Larger bricks would use more memory, and respond slowly to a new stroke."""
BLOCK_SIDES = {1: (2**18, 2**12), 2: (512, 256, 128, 64), 3: (64, 32, 16)}
"""The candidates for each number of axes, largest first."""


@dataclass(frozen=True)
class MemoryBudget:
    """Blocks of `block_side` pixels and bricks of up to `max_nodes`, the same on every machine."""

    limit_bytes: int
    block_side: int
    max_nodes: int
    n_brick_threads: int
    n_block_threads: int

    @classmethod
    def from_limit(cls, memory_limit: MemoryLimit, finest: PyramidLevel) -> Self:
        """Give half of the limit to bricks. Raise `TooLarge` if the smallest block does not fit."""
        from dask.system import CPU_COUNT  # slow to import

        limit_bytes, ndim = parse_memory_limit(memory_limit), finest.effective_ndim
        node_bytes = 2 * (BRICK_BYTES_PER_NODE + BRICK_BYTES_PER_CHANNEL * (finest.n_channels - 1))
        max_nodes, sides = min(limit_bytes // node_bytes, MAX_BRICK_NODES), BLOCK_SIDES[ndim]
        side = next((side for side in sides if (1.5 * side) ** ndim <= max_nodes), sides[-1])
        check_memory_limit(node_bytes * (1.5 * side) ** ndim, memory_limit)
        # The solver is itself multithreaded, but gains little beyond four threads.
        n_bricks = max(min(limit_bytes // (node_bytes * MAX_BRICK_NODES), CPU_COUNT // 4), 1)
        return cls(limit_bytes, side, max_nodes, n_bricks, min(2 * n_bricks + 2, CPU_COUNT))

    @property
    def brick_overlap(self) -> int:
        """The margin that a brick solves beyond the blocks that it stores."""
        return min(self.block_side // 4, 32)

    @property
    def max_coarsest_pixels(self) -> int:
        """The size limit of the level that is solved in memory."""
        return min(self.max_nodes * 3 // 5, MAX_BRICK_NODES // 5)

    @property
    def chunk_side(self) -> int:
        """The side of the windows in which a whole level is read or written."""
        return 2 * self.block_side

    def fits_brick(self, n_nodes: int, n_labels: int) -> bool:
        """Test a brick's size. Its labels are limited too, since its time grows with them."""
        n_columns = 1 if n_labels == 2 else n_labels
        width = next((width for width in BLOCK_WIDTHS if width >= n_columns), math.inf)
        extra_fraction = (width - 1) * BYTES_PER_BLOCK_ENTRY / BRICK_BYTES_PER_NODE
        return n_nodes * (1 + extra_fraction) <= self.max_nodes

    def iter_blocks(self, window: Window) -> Iterator[BlockIndex]:
        """Iterate over the blocks that intersect `window`."""
        side = self.block_side
        return itertools.product(*(range(s.start // side, -(-s.stop // side)) for s in window))
