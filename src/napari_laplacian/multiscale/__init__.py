"""The out-of-core driver: solve a coarse pyramid level in memory, then refine it in bricks."""
