"""The contents of a recipe file, validated but not yet applied to an image.

The field names of the tables are the keys of a stored format. Do not rename them.
"""

import difflib
import hashlib
import json
import re
import tomllib
from collections.abc import Collection, Iterable
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Self

import numpy as np
import pydantic
import tomlkit
from pydantic import Field, StrictBool, StrictFloat, StrictInt, model_validator

from ...core.routes import Route
from ...files import split_extension
from ..axes import Axes
from ..registry import METHODS, load_method
from ..sources import Raster

RECIPE_FORMAT = 1
AUTOMATIC = "automatic"
"""Represents None, because TOML has no null."""
_Number = StrictFloat | StrictInt  # keeps an integer as written, which the fingerprint depends on
_PLACEHOLDER = re.compile(r"\{.*?\}")
MODEL_SETTING = "model"  # the only setting that names a file
_MAX_RECIPE_BYTES = 1_000_000
_FrameKey = Annotated[str, Field(pattern=r"^frame(-\d+)*$")]
_HEADER = """\
# A napari-laplacian recipe. Run it with: napari-laplacian run RECIPE IMAGES -o DIRECTORY
# To give each image its own seeds or mask, add a line such as pattern = "{name}-seeds.tif"
# to that input's table. {name} is the image's file name without its extension.

"""


_FILE_BROWSER_PREFIXES = (".DS_Store", "._", "Thumbs.db", "desktop.ini")
_CONTENT_KEYS = {"format", "method", "axes", "image", "inputs", "settings"}
# `route` is excluded, because a record names the route that "automatic" selected.
_OPTION_KEYS = ("choices", "channels", "level", "region", "intensity", "carry")


class _UnknownKeyError(ValueError):
    """The message starts with the key, so that the path of its table can be prepended."""


def check_keys(keys: Iterable[str], known_keys: Collection[str], prefix: str = "") -> None:
    for key in keys:
        if key not in known_keys:
            matches = difflib.get_close_matches(key.lower(), known_keys, n=1)
            remedy = f"Did you mean {matches[0]}?" if matches else f"Use {', '.join(known_keys)}."
            raise _UnknownKeyError(f"{prefix}{key} is unknown. {remedy}")


class _RecipeTable(pydantic.BaseModel):
    """A TOML table that rejects unknown keys."""

    model_config = {"frozen": True}

    @model_validator(mode="before")
    @classmethod
    def _normalize_table(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        check_keys(table, cls.model_fields)
        optional_keys = [key for key in table if cls.model_fields[key].default is None]
        return table | {key: None for key in optional_keys if table[key] == AUTOMATIC}

    @classmethod
    def from_table(cls, table: dict[str, Any], strict: bool | None = None) -> Self:
        """Validate `table`, and raise a ValueError that names the first invalid key."""
        try:
            return cls.model_validate(table, strict=strict)
        except pydantic.ValidationError as error:
            details = error.errors()[0]
            key, cause = ".".join(map(str, details["loc"])), details.get("ctx", {}).get("error")
            if details["type"] == "missing":
                message = f"{key} is missing. Add it."
            elif cause is None:
                message = f"{key}: {details['msg']}, not {details['input']!r}."
            else:
                message = f"{key}{'.' if isinstance(cause, _UnknownKeyError) else ': '}{cause}"
            raise ValueError(message.lstrip(".: ")) from error


class _ImageEntry(_RecipeTable):
    """How to read an image. `file`, `shape` and `checksum` identify the recipe's original image."""

    file: str | None = None
    shape: tuple[StrictInt, ...] | None = None
    checksum: StrictInt | None = None
    rgb: StrictBool | None = None
    channel: StrictInt | None = None
    voxel_size: tuple[StrictFloat, ...] | None = None
    unit: str | None = None


class InputEntry(_RecipeTable):
    """The source of an array or of points: `pattern`, else `file`, else a channel of the image.

    `to_image` maps the file's pixel indices to the image's. `column` holds the points' values,
    which are read as names if `named`, even where they look like numbers.
    """

    file: str | None = None
    pattern: str | None = None
    channel: StrictInt | None = None
    to_image: tuple[tuple[StrictFloat, ...], ...] | None = None
    column: str | None = None
    named: StrictBool | None = None

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        if not (self.file or self.pattern or self.channel):
            raise ValueError("An input needs a file, a pattern or a channel. Add one.")
        for unknown in set(_PLACEHOLDER.findall(self.pattern or "")) - {"{name}", "{folder}"}:
            raise ValueError(f"pattern may contain {{name}} and {{folder}}, but not {unknown}.")
        if (matrix := self.to_image) is not None:
            is_square = len(matrix) > 1 and all(len(row) == len(matrix) for row in matrix)
            if not (is_square and np.isfinite(matrix).all() and np.linalg.det(matrix)):
                raise ValueError(f"to_image must be an invertible square matrix, not {matrix}.")
        return self

    def resolve_path(self, image_path: Path, recipe_directory: Path) -> Path:
        """Resolve `pattern` from the image's directory, or `file` from `recipe_directory`."""
        if not self.pattern:
            return recipe_directory / self.file if self.file else image_path
        name, directory = split_extension(image_path)[0], image_path.absolute().parent
        values = {"{name}": name, "{folder}": str(directory)}
        return image_path.parent / _PLACEHOLDER.sub(lambda match: values[match[0]], self.pattern)


class _PlaneEntry(_RecipeTable):
    axis: StrictInt
    index: StrictInt


class _RegionEntry(_RecipeTable):
    frame: tuple[StrictInt, ...] | None = None
    plane: _PlaneEntry | None = None
    box: tuple[tuple[StrictInt, StrictInt], ...] | None = None
    margin: _Number | None = None


class _CutSelectionEntry(_RecipeTable):
    count: StrictInt
    threshold: _Number | None = None


class Provenance(_RecipeTable):
    """The files that a batch wrote for one image, and a checksum of the recipe and its inputs."""

    checksum: str
    files: tuple[str, ...]


class RecipeDocument(_RecipeTable):
    """The top-level table of a recipe file. docs/recipes.md describes each key."""

    format: StrictInt
    method: str
    axes: str | None = None
    folder: str | None = None
    level: StrictInt = 0
    intensity: tuple[_Number, _Number] | None = None
    carry: StrictBool = False
    route: Route = "automatic"
    image: _ImageEntry = _ImageEntry()
    inputs: dict[str, InputEntry] = Field(default_factory=dict)
    channels: tuple[InputEntry, ...] = ()
    settings: dict[str, Any] = Field(default_factory=dict)
    region: _RegionEntry = _RegionEntry()
    choices: dict[_FrameKey, _CutSelectionEntry] = Field(default_factory=dict)
    made: Provenance | None = None

    @model_validator(mode="after")
    def _check_against_method(self) -> Self:
        if self.method not in METHODS:
            raise ValueError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}.")
        method = load_method(self.method)
        check_keys(self.inputs, [spec.name for spec in method.inputs], "inputs.")
        check_keys(self.settings, method.parameters, "settings.")
        for spec in method.inputs:
            if spec.required and spec.name not in self.inputs:
                raise ValueError(f"inputs.{spec.name} is missing. {spec.help}")
        for name, value in self.decode_settings().items():
            method.parameters[name].validate_value(value)
        if self.axes is not None:
            Axes(self.axes)
        return self

    @property
    def directory(self) -> Path:
        """The directory that each `file` is relative to."""
        return Path(self.folder or "")

    def resolve_axes(self, image: Raster) -> Axes:
        """Return the recipe's axes, validated against `image`, or else infer them from it."""
        axes = Axes.from_image(image) if self.axes is None else Axes(self.axes)
        axes.validate_image(image)
        return axes

    def decode_settings(self) -> dict[str, Any]:
        """Return the settings with "automatic" as None, and with the model's path resolved."""
        parameters = load_method(self.method).parameters
        settings = {
            name: None if value == AUTOMATIC and NoneType in parameters[name].types else value
            for name, value in self.settings.items()
        }
        if isinstance(model := settings.get(MODEL_SETTING), str):
            settings[MODEL_SETTING] = str(self.directory / Path(model).expanduser())
        return settings

    def list_input_paths(self, image_path: Path) -> list[Path]:
        """Return the resolved paths of the inputs, extra channels and model for one image."""
        entries = [*self.inputs.values(), *self.channels]
        if model := self.decode_settings().get(MODEL_SETTING):
            entries.append(InputEntry(file=model))
        return [entry.resolve_path(image_path, self.directory).resolve() for entry in entries]

    def to_table(self) -> dict[str, Any]:
        """Return the keys whose values differ from their defaults."""
        table = self.model_dump(exclude_defaults=True)
        return {key: value for key, value in table.items() if value != {}}

    def compute_fingerprint(self, image_path: Path) -> str:
        """Hash the recipe's content, independent of its formatting, the image and its inputs.

        Records store this hash, so a change in its layout makes every finished image look stale.
        """
        content = self.model_dump(include=_CONTENT_KEYS)
        options = {key: value for key, value in self.to_table().items() if key in _OPTION_KEYS}
        content |= {"options": options, "folder": None, "made": None}
        digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode())
        for path in [image_path, *sorted(self.list_input_paths(image_path))]:
            if path.is_file():
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            # A directory may hold terabytes, so only the sizes and times of its files are hashed.
            for child in sorted(filter(Path.is_file, path.rglob("*"))):
                if not child.name.startswith(_FILE_BROWSER_PREFIXES):
                    name, status = child.relative_to(path), child.stat()
                    digest.update(f"{name} {status.st_size} {status.st_mtime_ns}".encode())
        return digest.hexdigest()

    def write_toml(self, path: Path) -> None:
        path.write_text(_HEADER + tomlkit.dumps(self.to_table()), encoding="utf-8")


def read_document(path: Path) -> RecipeDocument:
    """Read and validate a recipe file.

    Parameters
    ----------
    path : Path
        A TOML file in UTF-8.

    Returns
    -------
    RecipeDocument
        The recipe, with `folder` made absolute.

    Raises
    ------
    OSError
        If the file cannot be read.
    ValueError
        If it is not a valid recipe. The message names the file and the key.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "cut.toml"
    >>> _ = path.write_text('format = 1\\nmethod = "ncut"\\nsettings.n_segments = 6')
    >>> read_document(path).settings
    {'n_segments': 6}
    """
    if path.is_dir() or path.stat().st_size > _MAX_RECIPE_BYTES:
        raise ValueError(f"{path.name} is a directory, or too large. Choose a .toml recipe.")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if not table:
            raise ValueError("It is empty. Save the recipe again.")
        if isinstance(version := table.get("format"), int) and version != RECIPE_FORMAT:
            raise ValueError(
                f"format is {version}, and this napari-laplacian reads format {RECIPE_FORMAT}. "
                "Update napari-laplacian."
            )
        document = RecipeDocument.from_table(table)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path.name} is not a recipe in UTF-8. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"{path.name} is not valid TOML: {error}.") from error
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path.name}: {error}") from error
    return document.model_copy(update={"folder": str(path.absolute().parent / document.directory)})
