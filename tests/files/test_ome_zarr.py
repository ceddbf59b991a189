import dask.array
import ngff_zarr
import numpy as np
import pytest
import zarr

from napari_laplacian.core.geometry import Geometry
from napari_laplacian.files import read_image, write_labels
from napari_laplacian.files.ome_zarr.groups import find_label_groups

TIME_SERIES = np.random.default_rng(0).integers(0, 999, (3, 2, 4, 8, 10), np.uint16)
AXES = [
    {"name": "t", "type": "time", "unit": "minute"},
    {"name": "c", "type": "channel"},
    *({"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"),
]


def write_pyramid(path, data, version="0.4", shared_transforms=None, **attributes):
    """Write two levels with zarr alone, following the OME-Zarr specification."""
    group = zarr.create_group(path, zarr_format=2 if version == "0.4" else 3)
    datasets = []
    for name, step in [("0", 1), ("1", 2)]:
        group.create_array(name, data=data[..., ::step, ::step])
        transforms = [
            {"type": "scale", "scale": [1, 1, 2, 0.5 * step, 0.25 * step]},
            {"type": "translation", "translation": [0, 0, 1, 2, 3]},
        ]
        datasets.append({"path": name, "coordinateTransformations": transforms})
    multiscale = {"version": version, "axes": AXES, "datasets": datasets}
    multiscale |= {"coordinateTransformations": shared_transforms} if shared_transforms else {}
    ome = {"multiscales": [multiscale], **attributes}
    group.update_attributes(ome if version == "0.4" else {"ome": {"version": version, **ome}})
    return path


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_read_ome_zarr_is_lazy_and_has_channels_levels_and_units(tmp_path, version):
    window = {"min": 0, "max": 1, "start": 0, "end": 1}
    omero = {"channels": [{"label": name, "color": "FFFFFF", "window": window} for name in "ab"]}
    shared_transforms = [{"type": "scale", "scale": [5, 1, 1, 1, 2]}]
    stored = read_image(
        write_pyramid(tmp_path / "a.ome.zarr", TIME_SERIES, version, shared_transforms, omero=omero)
    )
    assert isinstance(stored.data, dask.array.Array)
    assert stored.channels == ("a", "b")
    np.testing.assert_array_equal(stored.data[1], TIME_SERIES[:, 1])
    np.testing.assert_array_equal(stored.coarser[0][1], TIME_SERIES[:, 1, :, ::2, ::2])
    assert stored.geometry == Geometry.from_components(
        4,
        scale=(5, 2, 0.5, 0.5),
        translate=(0, 1, 2, 6),
        units=["minute", *["micrometer"] * 3],
        axis_labels="tzyx",
    )


def test_read_ome_zarr_drops_axes_of_length_one(tmp_path):
    stored = read_image(write_pyramid(tmp_path / "a.zarr", TIME_SERIES[:1, :1]))
    assert (stored.data.shape, stored.channels) == (TIME_SERIES.shape[2:], ())
    assert stored.geometry.scale == (2, 0.5, 0.25)


def test_read_ome_zarr_loads_nested_labels_for_painting(tmp_path):
    write_pyramid(tmp_path / "a.zarr", TIME_SERIES)
    stored = read_image(
        write_pyramid(tmp_path / "a.zarr/labels/cells", TIME_SERIES[:, :1], **{"image-label": {}})
    )
    assert stored.is_labels
    assert isinstance(stored.data, np.ndarray)
    np.testing.assert_array_equal(stored.data, TIME_SERIES[:, 0])


def test_read_ome_zarr_finds_image_in_container(tmp_path):
    zarr.create_group(tmp_path / "a.zarr", zarr_format=2, attributes={"bioformats2raw.layout": 3})
    write_pyramid(
        tmp_path / "a.zarr/0",
        TIME_SERIES,
        shared_transforms=[{"type": "scale", "scale": [5, 1, 1, 1, 1]}],
    )
    stored = read_image(tmp_path / "a.zarr")
    np.testing.assert_array_equal(stored.data[0], TIME_SERIES[:, 0])
    assert stored.geometry.scale == (5, 2, 0.5, 0.25)

    for name in ["labels", "labels/old"]:
        zarr.create_group(tmp_path / "a.zarr/0" / name, zarr_format=2)
    label_groups = [
        write_pyramid(tmp_path / "a.zarr/0/labels" / name, TIME_SERIES[:, :1])
        for name in ["cells", "old/0"]
    ]
    assert find_label_groups(tmp_path / "a.zarr") == label_groups
    assert read_image(label_groups[0]).is_labels  # its image-label key is optional


def test_write_ome_zarr_gives_valid_pyramid(tmp_path):
    labels = np.random.default_rng(0).integers(0, 3, (2, 5, 601)) * 7
    units = ["second", "nanometer", "nanometer"]
    geometry = Geometry.from_components(
        3, scale=(9, 2, 3), translate=(0, 1, 2), units=units, axis_labels="tyx"
    )
    write_labels(tmp_path / "a.ome.zarr", labels, geometry)
    multiscales = ngff_zarr.from_ome_zarr(tmp_path / "a.ome.zarr")
    ngff_zarr.validate_structural(multiscales.metadata)
    fine, coarse = multiscales.images
    np.testing.assert_array_equal(fine.data, labels)
    np.testing.assert_array_equal(coarse.data, labels[:, ::2, ::2])
    assert (fine.scale, coarse.scale) == ({"t": 9, "y": 2, "x": 3}, {"t": 9, "y": 4, "x": 6})
    assert fine.translation == {"t": 0, "y": 1, "x": 2}
    assert list(fine.axes_units.values()) == units


def test_write_labels_never_overwrites_image_group(tmp_path):
    path = write_pyramid(tmp_path / "a.zarr", TIME_SERIES)
    with pytest.raises(FileExistsError, match="not an OME-Zarr label group"):
        write_labels(path, TIME_SERIES[0, 0], Geometry.from_components(3), overwrite=True)
    np.testing.assert_array_equal(read_image(path).data[0], TIME_SERIES[:, 0])


def test_read_ome_zarr_rejects_group_without_image(tmp_path):
    zarr.create_group(tmp_path / "a.zarr")
    with pytest.raises(ValueError, match=r"a\.zarr cannot be read as OME-Zarr"):
        read_image(tmp_path / "a.zarr")


@pytest.mark.parametrize("version", ["0.4", "0.5", "0.6"])
def test_read_ome_zarr_opens_sparse_image_from_ngff_zarr(tmp_path, version):
    mosaic = np.zeros((64, 96), np.float32)
    mosaic[:32, :32], mosaic[40, 70] = 9, 1
    transform = {"scale": {"y": 2, "x": 3}, "translation": {"y": 4, "x": 5}}
    image = ngff_zarr.to_ngff_image(
        mosaic, "yx", axes_units=dict.fromkeys("yx", "angstrom"), **transform
    )
    multiscales = ngff_zarr.to_multiscales(image, [], chunks=32)
    ngff_zarr.to_ome_zarr(tmp_path / "a.zarr", multiscales, version=version)
    with pytest.warns(UserWarning, match="lacks 4 of its chunks"):
        stored = read_image(tmp_path / "a.zarr")
    np.testing.assert_array_equal(stored.data, mosaic)
    expected = {"scale": (2, 3), "translate": (4, 5), "units": ["angstrom"] * 2}
    assert stored.geometry == Geometry.from_components(2, axis_labels="yx", **expected)


def test_read_ome_zarr_opens_sparse_big_endian_pyramid(tmp_path):
    mosaic = np.ones((1, 1, 1, 192, 192), ">f4")
    mosaic[..., 64:128, 64:128] = mosaic[..., 128:, :] = 0
    mosaic[..., 181, 101] = 1
    group = zarr.open_group(write_pyramid(tmp_path / "a.zarr", mosaic))
    group.create_array("0", data=mosaic, chunks=(1, 1, 1, 64, 64), overwrite=True)
    with pytest.warns(UserWarning, match="lacks 3 of its chunks"):
        stored = read_image(tmp_path / "a.zarr")
    assert stored.data.dtype.isnative
    np.testing.assert_array_equal(stored.data, mosaic[0, 0, 0])
    np.testing.assert_array_equal(stored.coarser[0], mosaic[0, 0, 0, ::2, ::2])


def test_read_ome_zarr_keeps_name_after_channel_without_window(tmp_path):
    second = {"label": "b", "color": "FFFFFF", "window": {"start": 0, "end": 1}}
    path = write_pyramid(
        tmp_path / "a.zarr", TIME_SERIES, omero={"channels": [{"label": "a"}, second]}
    )
    assert read_image(path).channels == ("a", "b")


def test_read_ome_zarr_prefers_edited_scale_to_note(tmp_path):
    write_labels(tmp_path / "a.zarr", TIME_SERIES[0, 0, 0], Geometry.from_components(2))
    group = zarr.open_group(tmp_path / "a.zarr")
    ome = group.attrs["ome"]
    ome["multiscales"][0]["datasets"][0]["coordinateTransformations"][0]["scale"] = [3, 4]
    group.attrs["ome"] = ome
    assert read_image(tmp_path / "a.zarr").geometry.scale == (3, 4)


@pytest.mark.parametrize("chunk", ["0/0.0.0.0.0", "1/0.0.0.0.0"], ids=["finest", "coarser"])
def test_read_ome_zarr_warns_of_absent_chunk_in_any_level(tmp_path, chunk):
    path = write_pyramid(tmp_path / "a.zarr", TIME_SERIES)
    (path / chunk).unlink()
    with pytest.warns(UserWarning, match="lacks 1 of its chunks"):
        read_image(path)
    read_image(path, as_labels=True)  # no warning, because labels are usually sparse
