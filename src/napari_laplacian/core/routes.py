"""The names of the routes by which an image is solved. Importing this module is fast."""

from typing import Literal

Route = Literal["automatic", "exact", "hierarchical"]

ROUTE_HELP = (
    "Exact solves all pixels at once. Hierarchical solves a downsampled image and refines its "
    "boundaries brick by brick, in little memory. Automatic is exact within the memory limit."
)
