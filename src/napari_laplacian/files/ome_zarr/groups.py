"""Find the images, labels and chunks in a zarr hierarchy, without reading any pixels."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

_METADATA_ERRORS = (ValueError, TypeError, AttributeError, FileNotFoundError)


def is_zarr_group(path: Path) -> bool:
    return (path / "zarr.json").is_file() or (path / ".zgroup").is_file()


def open_group(path: Path) -> tuple[Any, dict[str, Any]]:
    """Return the zarr group and its OME metadata."""
    import zarr  # slow to import, and this module is loaded for every format

    group: Any = zarr.open_group(path, mode="r", use_consolidated=False)
    return group, group.attrs.get("ome", group.attrs.asdict())


def is_label_group(path: Path) -> bool:
    try:
        return "image-label" in open_group(path)[1]
    except _METADATA_ERRORS:
        return False


def iter_image_groups(path: Path) -> Iterator[Path]:
    """Yield `path` if it is an image group, or else the image groups below it."""
    if not is_zarr_group(path):
        return
    from zarr.errors import ContainsArrayError

    try:
        is_image = "multiscales" in open_group(path)[1]
    except ContainsArrayError:
        return
    except _METADATA_ERRORS:  # reading it as an image reports the cause
        is_image = True
    if is_image:
        yield path
    else:
        for child in sorted(path.iterdir()):
            yield from iter_image_groups(child)


def find_label_groups(path: Path) -> list[Path]:
    """Return the label images that are stored inside the image at `path`."""
    children = (child for image in iter_image_groups(path) for child in image.glob("labels/*"))
    return [group for child in sorted(children) for group in iter_image_groups(child)]


def count_stored_chunks(array: Any) -> int:
    """Count the chunk or shard files. zarr's `nchunks_initialized` is much slower."""
    names = (name for _, _, names in Path(array.store.root, array.path).walk() for name in names)
    return sum(name[-1].isdigit() for name in names)
