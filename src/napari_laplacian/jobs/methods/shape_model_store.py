"""Look up shape models by name, so that a job's `model` setting is a string."""

import secrets
from pathlib import Path

from ...shapes.model import ShapeModel

MODEL_UNIT = "millimeter"
"""A model stores no unit, so jobs convert physical lengths to this one."""

_UNSAVED_PREFIX = "unsaved model "
_unsaved_models: dict[str, ShapeModel] = {}


def store_unsaved_model(model: ShapeModel) -> str:
    """Return a name for `model` in this process. It is random, so it is invalid in any other."""
    name = _UNSAVED_PREFIX + secrets.token_hex(3)
    _unsaved_models[name] = model
    return name


def load_shape_model(name: str) -> ShapeModel:
    """Return the unsaved model of this name, or else load `name` as a path."""
    if name in _unsaved_models:
        return _unsaved_models[name]
    if name.startswith(_UNSAVED_PREFIX) and not Path(name).exists():
        raise ValueError(f"The {name} no longer exists. Train it again, and save it to a file.")
    try:
        return ShapeModel.load(Path(name).expanduser())
    except OSError as error:
        message = f"The model {name} cannot be read: {error.strerror}. Choose its file again."
        raise ValueError(message) from error
