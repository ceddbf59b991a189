import pytest

from napari_laplacian.core.geometry import Geometry
from napari_laplacian.core.units import apply_voxel_size, parse_voxel_size


@pytest.mark.parametrize(
    ("text", "expected_unit"),
    [
        ("2.5x0.5um", "micrometer"),
        (" 2.5 x 5e-1 microns ", "micrometer"),
        ("2.5×.5µm", "micrometer"),
        ("2.5, 0.5, mm", "millimeter"),
        ("2.5 0.5 m", "meter"),
        ("2.5 x 0.5 px", "pixel"),
        ("2.5*0.5", "nanometer"),
    ],
)
def test_voxel_size_text_sets_spacing_and_unit(text, expected_unit):
    geometry = Geometry.from_components(2, scale=(-1, 3), units=["nanometer"] * 2)
    actual = apply_voxel_size(geometry, *parse_voxel_size(text))
    assert actual.scale == pytest.approx((-2.5, 0.5))
    assert actual.units == (expected_unit,) * 2


@pytest.mark.parametrize("text", ["", "big", "0,5", "2,5 x 0,5", "1 x 1 ells("])
def test_parse_voxel_size_rejects_malformed_text(text):
    with pytest.raises(ValueError, match="Voxel size must be like 1x1um or 2x1x1um"):
        parse_voxel_size(text)


@pytest.mark.parametrize("text", ["1", "1x1x1", "0x1", "-1x1", "nanx1", "1x1s", "1x1kg", "1x1zz"])
def test_apply_voxel_size_rejects_invalid_sizes_and_units(text):
    with pytest.raises(ValueError, match=r"2 numbers above 0|must be a length"):
        apply_voxel_size(Geometry.from_components(2), *parse_voxel_size(text))
