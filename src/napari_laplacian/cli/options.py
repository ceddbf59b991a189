"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ..core.routes import ROUTE_HELP, Route

ImagePaths = Annotated[list[Path], typer.Argument(help="TIFF, NIfTI, OME-Zarr, PNG or JPEG files.")]
OutputDirectory = Annotated[Path, typer.Option("--output", "-o", help="The output directory.")]
OutputFormat = Annotated[
    Literal["tif", "ome.tif", "nii.gz", "ome.zarr", "png"] | None,
    typer.Option(help="The file format of the results. By default it follows each image's."),
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace results of another recipe or other inputs.")
]
RouteOverride = Annotated[Route | None, typer.Option(help=ROUTE_HELP)]
SchedulerAddress = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="Solve the hierarchical route's bricks on this dask cluster. Its workers must see "
        "the images and the output directory at the same paths.",
    ),
]
