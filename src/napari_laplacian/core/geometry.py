"""The transform from array indices to world coordinates, in napari's terms but without napari."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .array_types import Float64Array

type Vector = tuple[float, ...]
type Matrix = tuple[Vector, ...]

_NEW_AXIS = -1


@dataclass(frozen=True)
class Geometry:
    """The position of an array in the world, with a unit for each axis.

    world = affine · (rotate · shear · scale · index + translate)

    Construct it with `from_components`, which supplies defaults.

    Attributes
    ----------
    scale, translate : tuple of float
        One value per array axis.
    rotate, shear : tuple of tuple of float
        Matrices of shape (ndim, ndim).
    affine : tuple of tuple of float
        A homogeneous matrix of shape (ndim + 1, ndim + 1).
    units, axis_labels : tuple of str
        One name per axis.

    Examples
    --------
    >>> Geometry.from_components(2, scale=(2, -0.5)).spacing
    (2.0, 0.5)
    """

    scale: Vector
    translate: Vector
    rotate: Matrix
    shear: Matrix
    affine: Matrix
    units: tuple[str, ...]
    axis_labels: tuple[str, ...]

    @classmethod
    def from_components(
        cls,
        ndim: int,
        *,
        scale: ArrayLike | None = None,
        translate: ArrayLike | None = None,
        rotate: ArrayLike | None = None,
        shear: ArrayLike | None = None,
        affine: ArrayLike | None = None,
        units: Iterable[Any] | None = None,
        axis_labels: Iterable[str] | None = None,
    ) -> Self:
        """Create a geometry whose omitted components are the identity, in pixels.

        `rotate` and `affine` are matrices. `shear` is a matrix or its flattened upper triangle.
        """
        shear_matrix = np.eye(ndim)
        if shear is not None:
            shear_matrix[np.triu_indices(ndim, 1) if np.ndim(shear) == 1 else ...] = shear
        return cls(
            scale=_to_vector(np.ones(ndim) if scale is None else scale),
            translate=_to_vector(np.zeros(ndim) if translate is None else translate),
            rotate=_to_matrix(np.eye(ndim) if rotate is None else rotate),
            shear=_to_matrix(shear_matrix),
            affine=_to_matrix(np.eye(ndim + 1) if affine is None else affine),
            units=("pixel",) * ndim if units is None else tuple(map(str, units)),
            # napari numbers unnamed axes from the end, so the numbers depend on ndim.
            axis_labels=tuple(
                label if label.strip("-0123456789") else str(axis - ndim)
                for axis, label in enumerate([""] * ndim if axis_labels is None else axis_labels)
            ),
        )

    @property
    def ndim(self) -> int:
        return len(self.scale)

    @property
    def data_to_world(self) -> Float64Array:
        """The homogeneous matrix from array indices to world coordinates."""
        physical = np.eye(self.ndim + 1)
        physical[:-1, :-1] = np.array(self.rotate) @ self.shear @ np.diag(self.scale)
        physical[:-1, -1] = self.translate
        return np.asarray(self.affine @ physical, np.float64)

    @property
    def spacing(self) -> Vector:
        """The length of one step along each array axis, in the unit of the last axis."""
        steps = self.get_data_to_world(self.units[-1:] * self.ndim)[:-1, :-1]
        return _to_vector(np.linalg.norm(steps, axis=0))

    def get_data_to_world(self, units: Sequence[str]) -> Float64Array:
        """Return `data_to_world` in `units`. An axis with an incompatible unit is not rescaled."""
        factors = map(get_conversion_factor, self.units, units, strict=True)
        return np.asarray(np.diag([*factors, 1.0]) @ self.data_to_world, np.float64)

    def to_layer_kwargs(self) -> dict[str, Any]:
        """Return the keywords that position a napari layer, which takes matrices only as arrays."""
        matrices = {name: np.array(getattr(self, name)) for name in ("rotate", "shear", "affine")}
        return asdict(self) | matrices

    def with_spacing(self, spacing: Sequence[float]) -> Self:
        """Return a copy that is rescaled to `spacing`, with the same flips, rotation and origin."""
        return replace(self, scale=_to_vector(np.divide(spacing, self.spacing) * self.scale))

    def resample_grid(self, start: ArrayLike, step: ArrayLike) -> Self:
        """Return the geometry of an array whose index i lies at this one's `start + step * i`."""
        shift = np.array(self.rotate) @ self.shear @ np.multiply(self.scale, start)
        scale = _to_vector(np.multiply(self.scale, step))
        return replace(self, scale=scale, translate=_to_vector(self.translate + shift))

    def insert_axis(self, axis: int, label: str) -> Self:
        """Return a copy with a new axis, in pixels, at the index `axis`."""
        return self._select_axes([*range(axis), _NEW_AXIS, *range(axis, self.ndim)], label)

    def drop_axes(self, *axes: int) -> Self:
        """Return a copy without `axes`."""
        return self._select_axes(np.delete(np.arange(self.ndim), np.array(axes, int)).tolist())

    def _select_axes(self, axes: list[int], new_label: str = "") -> Self:
        """Return the geometry of `axes`. `_NEW_AXIS` indexes an identity appended to each field."""
        return self.from_components(
            len(axes),
            scale=np.append(self.scale, 1)[axes],
            translate=np.append(self.translate, 0)[axes],
            rotate=_select_submatrix(self.rotate, axes),
            shear=_select_submatrix(self.shear, axes),
            affine=_select_submatrix(self.affine, [*axes, self.ndim]),
            units=[(*self.units, "pixel")[axis] for axis in axes],
            axis_labels=[(*self.axis_labels, new_label)[axis] for axis in axes],
        )


def get_conversion_factor(unit: str, target: str) -> float:
    """Return the size of `unit` in `target` units, or 1 if they are incompatible or pixels."""
    if unit == target or "pixel" in (unit, target):
        return 1.0
    quantity = get_unit_registry().Quantity(1.0, unit)
    return float(quantity.m_as(target)) if quantity.is_compatible_with(target) else 1.0


def get_unit_registry() -> Any:
    """Return the pint registry that napari uses."""
    import pint  # its import takes half a second

    return pint.get_application_registry()  # type: ignore[no-untyped-call]


def _select_submatrix(matrix: Matrix, indices: list[int]) -> Float64Array:
    extended = np.eye(len(matrix) + 1)
    extended[:-1, :-1] = matrix
    return extended[np.ix_(indices, indices)]


def _to_vector(values: ArrayLike) -> Vector:
    return tuple(np.asarray(values, float).tolist())


def _to_matrix(values: ArrayLike) -> Matrix:
    return tuple(map(_to_vector, np.asarray(values, float)))
