import zlib
from contextlib import suppress

import numpy as np
import pytest
import tifffile

from napari_laplacian.core.geometry import Geometry
from napari_laplacian.files import read_image, write_labels

MICROMETERS = ("micrometer",) * 3


def make_noise(*shape):
    return np.random.default_rng(0).integers(0, 255, shape, np.uint8)


@pytest.mark.parametrize("name", ["out.tif", "out.ome.tif"])
@pytest.mark.parametrize("max_id", [1, 300, 2**24 + 1])
@pytest.mark.parametrize(
    "shape", [(5, 6), (3, 5, 6), (5, 6, 3), (1, 5, 6), (5, 6, 1), (2, 3, 5, 6)]
)
def test_write_labels_round_trips_data_and_geometry(tmp_path, name, max_id, shape):
    ndim = len(shape)
    rotation = np.eye(ndim)
    rotation[-2:, -2:] = [[0.8, -0.6], [0.6, 0.8]]
    geometry = Geometry.from_components(
        ndim,
        scale=np.linspace(-2, -0.3, ndim),
        translate=range(ndim),
        rotate=rotation,
        shear=np.triu(np.ones((ndim, ndim))),
        affine=np.diag([*[2] * ndim, 1]),
        units=["second", *MICROMETERS][-ndim:],
        axis_labels=["t", "S→I", "y", "x"][-ndim:],
    )
    labels = (make_noise(*shape) > 100) * max_id
    write_labels(tmp_path / name, labels, geometry)
    reopened = read_image(tmp_path / name)
    assert reopened.is_labels
    assert reopened.geometry == geometry
    np.testing.assert_array_equal(reopened.data, labels)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / name).squeeze(), labels.squeeze())


@pytest.mark.parametrize("max_id", [3, 70_000])
def test_write_imagej_tiff_derives_voxel_size_from_affine(tmp_path, max_id):
    geometry = Geometry.from_components(3, affine=np.diag([2, -0.5, 0.25, 1]), units=MICROMETERS)
    write_labels(tmp_path / "out.tif", np.full((4, 5, 6), max_id), geometry)
    with tifffile.TiffFile(tmp_path / "out.tif") as file:
        assert file.series[0].axes == "ZYX"
        assert file.pages.first.resolution == (4, 2)
        assert (file.imagej_metadata["spacing"], file.imagej_metadata["unit"]) == (2, "micron")


def test_write_ome_tiff_uses_one_length_unit(tmp_path):
    geometry = Geometry.from_components(
        3, scale=(0.05, 4, 5), units=("micrometer", "nanometer", "nanometer")
    )
    write_labels(tmp_path / "out.ome.tif", make_noise(4, 5, 6), geometry)
    pixels = tifffile.xml2dict(tifffile.tiffcomment(tmp_path / "out.ome.tif"))["OME"]["Image"][
        "Pixels"
    ]
    assert [pixels[f"PhysicalSize{axis}"] for axis in "ZYX"] == pytest.approx([50, 4, 5])
    assert {pixels[f"PhysicalSize{axis}Unit"] for axis in "ZYX"} == {"nm"}


@pytest.mark.parametrize("unit", ["micron", "microns", "um", "\\u00B5m"])
def test_read_imagej_hyperstack_voxel_size(tmp_path, unit):
    data = make_noise(2, 4, 3, 5, 6)
    metadata = {"axes": "TZCYX", "spacing": 2.0, "unit": unit, "finterval": 30}
    tifffile.imwrite(tmp_path / "a.tif", data, imagej=True, resolution=(4, 2), metadata=metadata)
    stored = read_image(tmp_path / "a.tif")
    assert stored.channels == ("channel 1", "channel 2", "channel 3")
    np.testing.assert_array_equal(stored.data[1], data[:, :, 1])
    assert stored.geometry == Geometry.from_components(
        4, scale=(30, 2, 0.5, 0.25), units=("second", *MICROMETERS), axis_labels="tzyx"
    )


def test_read_lzw_ome_tiff_voxel_size_and_channel_names(tmp_path):
    metadata = {"axes": "CZYX", "Channel": {"Name": ["DAPI", "GFP"]}, "PhysicalSizeZ": 2.0}
    metadata |= {"PhysicalSizeY": 0.5, "PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm"}
    tifffile.imwrite(
        tmp_path / "a.ome.tif", make_noise(2, 7, 5, 6), metadata=metadata, compression="lzw"
    )
    stored = read_image(tmp_path / "a.ome.tif")
    assert stored.channels == ("DAPI", "GFP")
    assert stored.geometry.spacing == pytest.approx((2000, 500, 250))


def test_read_tiff_warns_of_missing_slice_spacing(tmp_path):
    metadata = {"axes": "ZYX", "PhysicalSizeY": 0.5, "PhysicalSizeX": 0.5}
    tifffile.imwrite(tmp_path / "a.ome.tif", make_noise(7, 5, 6), metadata=metadata)
    with pytest.warns(UserWarning, match="no distance between slices"):
        assert read_image(tmp_path / "a.ome.tif").geometry.scale == (0.5, 0.5, 0.5)


def test_read_tiff_keeps_proportions_for_unknown_unit(tmp_path):
    metadata = {"axes": "ZYX", "spacing": 3.0, "unit": "a.u. (1/0)"}
    tifffile.imwrite(tmp_path / "a.tif", make_noise(7, 5, 6), imagej=True, metadata=metadata)
    geometry = read_image(tmp_path / "a.tif").geometry
    assert (geometry.scale, set(geometry.units)) == ((3, 1, 1), {"pixel"})


@pytest.mark.parametrize("planes", ["contig", "separate"])
def test_read_rgb_tiff_ignores_print_resolution(tmp_path, planes):
    photo = make_noise(5, 6, 3)
    written = photo if planes == "contig" else np.moveaxis(photo, -1, 0)
    tifffile.imwrite(
        tmp_path / "a.tif", written, photometric="rgb", planarconfig=planes, resolution=(72, 72)
    )
    stored = read_image(tmp_path / "a.tif")
    assert stored.rgb
    np.testing.assert_array_equal(stored.data, photo)
    assert stored.geometry.scale == (1, 1)


def test_read_tiff_warns_of_additional_series(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(make_noise(5, 6))
        file.write(make_noise(7, 8))
    with pytest.warns(UserWarning, match="holds 2 images"):
        assert read_image(tmp_path / "a.ome.tif").data.shape == (5, 6)


def test_read_tiff_tolerates_malformed_private_tag(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, make_noise(5, 6), byteorder="<", extratags=[(0xABCD, "H", 1, 7, True)])
    path.write_bytes(path.read_bytes().replace(b"\xcd\xab\x03\x00", b"\xcd\xab\x63\x00"))
    np.testing.assert_array_equal(read_image(path).data, make_noise(5, 6))


def test_read_ome_tiff_rejects_set_with_missing_file(tmp_path):
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="{z}.ome.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in range(2)
    )
    for z in range(2):
        description = (
            f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{z}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint8" '
            f'SizeX="6" SizeY="5" SizeZ="2" SizeC="1" SizeT="1">{planes}</Pixels></Image></OME>'
        )
        path = tmp_path / f"{z}.ome.tif"
        tifffile.imwrite(path, make_noise(5, 6), description=description, metadata=None, ome=False)
    assert read_image(tmp_path / "0.ome.tif").data.shape == (2, 5, 6)
    path.unlink()
    with pytest.raises(ValueError, match="missing or damaged"):
        read_image(tmp_path / "0.ome.tif")


def test_read_ome_tiff_rejects_binary_only_part(tmp_path):
    description = '<OME xmlns="x"><BinaryOnly MetadataFile="a.companion.ome" UUID="u"/></OME>'
    tifffile.imwrite(tmp_path / "a.tif", make_noise(5, 6), description=description, metadata=None)
    with pytest.raises(ValueError, match="one part of an OME-TIFF set"):
        read_image(tmp_path / "a.tif")


def test_read_tiff_warns_of_empty_tiles(tmp_path):
    tiles = iter([make_noise(16, 16), None])
    tifffile.imwrite(tmp_path / "a.tif", tiles, shape=(16, 32), dtype="u1", tile=(16, 16))
    with pytest.warns(UserWarning, match="lacks some tiles"):
        data = read_image(tmp_path / "a.tif").data
    np.testing.assert_array_equal(data, np.pad(make_noise(16, 16), [(0, 0), (0, 16)]))


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    "options",
    [{}, {"metadata": None}, {"imagej": True}, {"ome": True}],
    ids=["shaped", "plain", "imagej", "ome"],
)
def test_read_tiff_never_returns_partial_stack_from_truncated_file(tmp_path, options, compression):
    path, data = tmp_path / "a.tif", make_noise(6, 5, 7)
    tifffile.imwrite(path, data, compression=compression, **options)
    content = path.read_bytes()
    for length in range(0, len(content), 13):
        path.write_bytes(content[:length])
        with suppress(ValueError):  # the final bytes may hold only padding or optional tags
            np.testing.assert_array_equal(read_image(path).data, data)


@pytest.mark.parametrize(
    ("description", "compression"),
    [
        pytest.param('{"shape": [9, 5, 7]}', "zlib", id="shaped"),
        pytest.param("ImageJ=1.5\nimages=9\nslices=9", "zlib", id="imagej"),
        pytest.param("ImageJ=1.5\nimages=9\nslices=9", None, id="imagej_uncompressed"),
    ],
)
def test_read_tiff_rejects_fewer_pages_than_declared(tmp_path, description, compression):
    options = {"description": description, "metadata": None, "compression": compression}
    tifffile.imwrite(tmp_path / "a.tif", make_noise(6, 5, 7), **options)
    with pytest.raises(ValueError, match="cannot be read as TIFF"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("page_index", [0, 2])
@pytest.mark.parametrize("tile", [None, (16, 16)], ids=["strips", "tiles"])
@pytest.mark.parametrize("predictor", [False, True])
def test_read_tiff_rejects_segment_that_decodes_short(tmp_path, predictor, tile, page_index):
    path, data = tmp_path / "a.tif", make_noise(5, 32, 32)
    tifffile.imwrite(path, data, compression="zlib", predictor=predictor, tile=tile, rowsperstrip=8)
    np.testing.assert_array_equal(read_image(path).data, data)
    with tifffile.TiffFile(path) as file:
        offset = file.pages[page_index].dataoffsets[1]
    with path.open("rb+") as file:
        file.seek(offset)
        file.write(zlib.compress(bytes(10)))  # a valid stream, so the codec reports no error
    with pytest.raises(ValueError, match="decodes to fewer pixels"):
        read_image(path)
