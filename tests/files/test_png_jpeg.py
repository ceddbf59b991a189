import imagecodecs
import numpy as np
import pytest
from PIL import Image

from napari_laplacian.files import read_image

RAMP = np.add.outer(np.arange(40), np.arange(60)).astype(np.uint8)


@pytest.mark.parametrize(
    "data",
    [RAMP, RAMP.astype(np.uint16) * 600, np.dstack([RAMP] * 4)],
    ids=["uint8", "uint16", "rgba"],
)
def test_read_png_keeps_pixels_and_ignores_dpi(tmp_path, data):
    Image.fromarray(data).save(tmp_path / "a.PNG", dpi=(300, 300))
    stored = read_image(tmp_path / "a.PNG")
    np.testing.assert_array_equal(stored.data, data)
    assert (stored.rgb, stored.geometry.scale) == (data.ndim == 3, (1, 1))


def test_read_jpeg_converts_cmyk_to_rgb(tmp_path):
    colors = np.dstack([RAMP, 2 * RAMP, 255 - RAMP])
    Image.fromarray(colors).convert("CMYK").save(tmp_path / "a.jpg", quality=95)
    np.testing.assert_allclose(read_image(tmp_path / "a.jpg").data, colors, atol=4)


def test_read_palette_png_gives_indices_only_as_labels(tmp_path):
    image = Image.fromarray(RAMP // 50)
    image.putpalette([0, 0, 0, 200, 10, 30])
    image.save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_image(tmp_path / "a.png", as_labels=True).data, RAMP // 50)
    assert read_image(tmp_path / "a.png").data[-1, -1].tolist() == [200, 10, 30]


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_read_image_rejects_truncated_png_and_jpeg(tmp_path, name):
    path = tmp_path / name
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64), np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[:1500])
    with pytest.raises(ValueError, match=f"{name} cannot be read"):
        read_image(path)


def test_read_png_keeps_16_bit_color(tmp_path):
    colors = np.dstack([RAMP, 2 * RAMP, 255 - RAMP]).astype(np.uint16) + 3000
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(colors))
    np.testing.assert_array_equal(read_image(tmp_path / "a.png").data, colors)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB"])
def test_read_png_adds_no_axis_for_transparency(tmp_path, mode):
    image = Image.fromarray(RAMP).convert(mode)
    options = {"1": {}, "LA": {}, "RGB": {"transparency": (1, 1, 1)}}.get(mode, {"transparency": 1})
    image.save(tmp_path / "a.png", **options)
    expected = image.convert("RGB" if mode in ("P", "RGB") else "L")
    np.testing.assert_array_equal(read_image(tmp_path / "a.png").data, expected)
