"""Create, read and write the magicgui control of a declared parameter."""

from types import NoneType
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, FloatSpinBox, LineEdit, SpinBox
from magicgui.widgets.bases import ValueWidget

from ...core.parameters import Parameter, parse_number

_MAX_SPIN_BOX_VALUE = 2**31 - 1


class _OptionalCountBox(FloatSpinBox):
    """Show None as "automatic", one step below `min`. magicgui's integer box cannot do that."""

    def __init__(self, min: int, max: int) -> None:
        super().__init__(min=min - 1, max=max, step=1)
        self.native.setDecimals(0)
        self.native.setSpecialValueText("automatic")


def create_control(parameter: Parameter) -> ValueWidget[Any]:
    """Create a control that holds the parameter's default."""
    setting = parameter.setting
    minimum: Any = max(setting.minimum, -_MAX_SPIN_BOX_VALUE)
    maximum: Any = min(setting.maximum, _MAX_SPIN_BOX_VALUE)
    control: ValueWidget[Any]
    if parameter.choices:
        control = ComboBox(choices=parameter.choices)
    elif parameter.types == (bool,):
        control = CheckBox(text=setting.label)
    elif parameter.types == (int,):
        control = SpinBox(min=minimum, max=maximum)
    elif parameter.types == (int, NoneType):
        control = _OptionalCountBox(minimum, maximum)
    elif parameter.types == (float,):
        control = FloatSpinBox()
        control.native.setDecimals(1 + _count_decimals(parameter.default))
        control.native.setRange(minimum, maximum)
    else:
        control = LineEdit()
        control.native.setPlaceholderText("automatic" if NoneType in parameter.types else "")
    control.label, control.tooltip = setting.label, setting.help
    write_control(control, parameter.default)
    return control


def read_control(control: ValueWidget[Any]) -> Any:
    """Return the value of `control`. Text is parsed as a number if possible, or None if empty."""
    if isinstance(control, _OptionalCountBox):
        return None if control.value == control.min else int(control.value)
    if not isinstance(control, LineEdit):
        return control.value
    return parse_number(text) if (text := control.value.strip()) else None


def write_control(control: ValueWidget[Any], value: Any) -> None:
    """Set `control` so that `read_control` returns `value`."""
    if isinstance(control, LineEdit):
        value = "" if value is None else str(value)
    elif isinstance(control, _OptionalCountBox):
        value = control.min if value is None else value
    elif isinstance(control, FloatSpinBox):  # it rounds to the displayed decimals
        control.native.setDecimals(max(_count_decimals(value), control.native.decimals()))
    control.value = value


def _count_decimals(value: float) -> int:
    return len(np.format_float_positional(float(value)).split(".")[1])
