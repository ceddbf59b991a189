"""A method's settings, declared once in its signature.

    def method(image, *, beta: Annotated[float, Setting("Edge sensitivity", "…", minimum=0)] = 1.0)

`validate_settings` checks a caller's values against the declaration, and `get_parameters` exposes
it to widgets, recipes and commands.
"""

import functools
import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral, Real
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

import numpy as np

# For each declared type, the classes that are accepted and their description in an error message.
_ACCEPTED_TYPES: dict[type, tuple[Any, str]] = {
    bool: ((bool, np.bool_), "True or False"),
    int: (Integral, "an integer"),
    float: (Real, "a number"),
    str: (str, "a string"),
    NoneType: (NoneType, "None"),
}


@dataclass(frozen=True)
class Setting:
    """The label, help text and inclusive range of a keyword."""

    label: str
    help: str
    minimum: float = -math.inf
    maximum: float = math.inf
    advanced: bool = False


AdvancedSetting = functools.partial(Setting, advanced=True)
"""A `Setting` whose control is in a dock's collapsed section."""


@dataclass(frozen=True)
class Parameter:
    """A declared keyword. It takes one of `choices` if there are any, or else one of `types`."""

    name: str
    default: Any
    setting: Setting
    types: tuple[type, ...]
    choices: tuple[str, ...]

    def validate_value(self, value: Any) -> None:
        """Raise `TypeError` or `ValueError` unless the declaration allows `value`."""
        low, high = self.setting.minimum, self.setting.maximum
        if self.choices:
            if not isinstance(value, str) or value not in self.choices:
                raise ValueError(f"{self.name} must be one of {self.choices}, not {value!r}.")
        elif not any(isinstance(value, _ACCEPTED_TYPES[type_][0]) for type_ in self.types):
            expected = " or ".join(_ACCEPTED_TYPES[type_][1] for type_ in self.types)
            raise TypeError(f"{self.name} must be {expected}, not {value!r}.")
        elif isinstance(value, Real) and not (math.isfinite(value) and low <= float(value) <= high):
            raise ValueError(f"{self.name} must be from {low:g} to {high:g}, not {value!r}.")


@functools.cache
def get_parameters(function: Callable[..., Any]) -> dict[str, Parameter]:
    """Return the keywords of `function` that have a `Setting`, in the order of its signature."""
    parameters = {}
    for name, keyword in inspect.signature(function).parameters.items():
        if get_origin(keyword.annotation) is Annotated:
            hint, setting = get_args(keyword.annotation)
            options = get_args(hint) or (hint,)
            types, choices = ((), options) if get_origin(hint) is Literal else (options, ())
            parameters[name] = Parameter(name, keyword.default, setting, types, choices)
    return parameters


def validate_settings[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate `function` to validate each declared setting that a caller passes."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call_validated(*args: P.args, **kwargs: P.kwargs) -> R:
        call = signature.bind(*args, **kwargs)
        for name, value in call.arguments.items():
            if parameter := get_parameters(function).get(name):
                parameter.validate_value(value)
                if isinstance(value, np.generic):  # a uint8 count would overflow in arithmetic
                    call.arguments[name] = value.item()
        return function(*call.args, **call.kwargs)

    return call_validated


def parse_number(text: str) -> int | float | str:
    """Convert a setting's `text` to an integer or else a float, or return it if it is neither."""
    for number_type in (int, float):
        with suppress(ValueError):
            return number_type(text)
    return text
