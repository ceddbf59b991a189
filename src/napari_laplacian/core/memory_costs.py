"""Measured memory use per pixel, node or edge, from which the peaks are estimated.

tests/api/test_memory_estimates.py compares the estimates with real peaks. The solvers account for
their own vectors, in `solver.linear` and `solver.eigen`, and `api.image_graph` for the graph.
"""

# One linear solve on a graph
SOLVE_BYTES_PER_NODE = 58
SOLVE_BYTES_PER_EDGE = 31
IRREGULAR_GRAPH_BYTES_PER_NODE = 24  # extra: graphs other than a lattice can coarsen more slowly

# Graphs that are not built on the pixel lattice
POINT_GRAPH_BYTES_PER_EDGE = 50
REGION_GRAPH_BYTES_PER_PIXEL = 60
REGION_GRAPH_BYTES_PER_CHANNEL = 24  # per pixel
RETINA_BYTES_PER_PIXEL = 50
RETINA_BYTES_PER_NODE = 1000

# The methods' working arrays
SWEEP_BYTES_PER_NODE = 24
CORRECTED_NCUT_BYTES_PER_NODE = 550
SLICE_PRIOR_BYTES_PER_NODE = 16
INTERPOLATION_BYTES_PER_VALUE = 16
FILTER_BYTES_PER_VALUE = 40
FILTER_BYTES_PER_EDGE = 12
SHAPE_FIT_BYTES_PER_PIXEL = 120
SHAPE_CUT_BYTES_PER_PIXEL = 600  # of the box around the fitted shape
SPLIT_BYTES_PER_PIXEL = 24
SPLIT_BYTES_PER_BOX_PIXEL = 70
SPLIT_BYTES_PER_CLUMP_PIXEL = 450

# Jobs
MIN_BYTES_PER_PIXEL = 40  # a lower bound for every method, however small the mask
RESULT_BYTES_PER_PIXEL = 4

# The hierarchical route
BRICK_BYTES_PER_NODE = 220
BRICK_BYTES_PER_CHANNEL = 20  # per node, for each channel after the first
COARSE_CUT_MIN_BYTES_PER_PIXEL = 130  # levels too large at this rate are not even estimated
BYTES_PER_SEED = 200
