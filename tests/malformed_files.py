"""Malformed files of every format, each with a pattern that its error message must match.

Run as a script, this opens each file in a directory through the library, the reader and the
command line, under a memory limit, and writes the messages to messages.json.
"""

import gzip
import io
import json
import shutil
import struct
import sys
import zipfile
import zlib
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
import tifffile
import zarr
from PIL import Image

from napari_laplacian.core.geometry import Geometry
from napari_laplacian.files import write_labels

NOISE = np.random.default_rng(0).integers(1, 255, (4, 64, 64), np.uint8)
RECIPE = 'format = 1\nmethod = "dirichlet"\n[inputs.seeds]\nfile = "seeds.csv"\n'
POINTS = "index,axis-0,axis-1,label\n0,3.0,4.0,1\n1,40.0,50.0,2\n"
MEMORY_HEADROOM_BYTES = 2**30  # in addition to the imports


def truncate_half(content):
    return content[: len(content) // 2]


def flip_bit(content):
    return content[:99] + bytes([content[99] ^ 1]) + content[100:]


def make_nifti(**fields):
    content = nib.Nifti1Image(NOISE, np.eye(4)).to_bytes()
    header = nib.Nifti1Header(content[:348])
    for name, value in fields.items():
        header[name] = value
    return header.binaryblock + content[348:]


def make_dim(*shape):
    return [len(shape), *shape, *[1] * (7 - len(shape))]


def append_gzipped_zeros(content, gigabytes):
    return gzip.compress(content) + gzip.compress(bytes(2**22)) * (256 * gigabytes)


def make_tiff(data=NOISE, tags=None, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, data, **{"photometric": "minisblack", "metadata": None} | options)
    file.seek(0)
    with tifffile.TiffFile(file) as tiff_file:
        for name, value in (tags or {}).items():
            tag = tiff_file.pages.first.tags[name]
            tag.overwrite(value(tag.value) if callable(value) else value)
    return file.getvalue()


def make_ome_tiff(old, new, **options):
    tags = {"ImageDescription": lambda text: text.replace(old, new)}
    return make_tiff(tags=tags, ome=True, metadata={"axes": "ZYX"}, **options)


def make_zero_tiff(side):
    tiles = iter([zlib.compress(bytes(2048**2))] * (side // 2048) ** 2)
    return make_tiff(tiles, shape=(side, side), dtype="u1", tile=(2048, 2048), compression="zlib")


def make_png_or_jpeg(image_format, height=64, width=64):
    file = io.BytesIO()
    Image.fromarray(NOISE[0]).save(file, image_format)
    content = bytearray(file.getvalue())
    if image_format == "PNG":
        struct.pack_into(">II", content, 16, width, height)
        struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
    else:
        struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, height, width)
    return bytes(content)


def make_npz(**parts):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in parts.items():
            archive.writestr(f"{name}.npy", content)
    return file.getvalue()


def make_npy_header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f8", "fortran_order": False, "shape": shape}
    )
    return file.getvalue()


def write_corrupted_zarr(path, corrupt_file, level_count=2, **options):
    """Write a valid image, and then apply `corrupt_file` to its path."""
    group, datasets = zarr.create_group(path), []
    for level in range(level_count):
        step = 2**level
        group.create_array(str(level), data=NOISE[0, ::step, ::step], chunks=(32, 32), **options)
        transforms = [{"type": "scale", "scale": [step, step]}]
        datasets.append({"path": str(level), "coordinateTransformations": transforms})
    axes = [{"name": name, "type": "space"} for name in "yx"]
    ome = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": datasets}]}
    group.update_attributes({"ome": ome})
    corrupt_file(path)


def write_corrupted_labels(path, corrupt_file):
    write_labels(path, np.tile(NOISE[0], (5, 5)), Geometry.from_components(2))
    corrupt_file(path)


def make_deleter(name):
    return lambda path: (shutil.rmtree if (path / name).is_dir() else Path.unlink)(path / name)


def make_byte_editor(name, transform=truncate_half):
    return lambda path: (path / name).write_bytes(transform((path / name).read_bytes()))


def make_json_editor(name, old, new):
    def corrupt_file(path):
        text = json.dumps(json.loads((path / name).read_text()))
        assert old in text
        (path / name).write_text(text.replace(old, new, 1))

    return corrupt_file


def write_plate(path):
    zarr.create_group(path).create_group("A")
    for well in "12":
        write_corrupted_zarr(path / "A" / well, lambda _: None, level_count=1)


def build_cases():
    """Map each file name to its bytes or writer function, and a pattern for the cause."""
    huge = {"ImageWidth": 60_000, "ImageLength": 60_000}
    images = {
        "scan.nii": make_nifti(),
        "scan.nii.gz": gzip.compress(make_nifti()),
        "stack.tif": make_tiff(imagej=True, metadata={"axes": "ZYX"}),
        "stack.ome.tif": make_ome_tiff("", "", compression="lzw"),
        "photo.png": make_png_or_jpeg("PNG"),
        "photo.jpg": make_png_or_jpeg("JPEG"),
    }
    cases = {f"empty-{name}": (b"", "it is empty") for name in images}
    cases |= {
        f"half-{name}": (truncate_half(content), "incomplete") for name, content in images.items()
    }
    cases |= {f"text-{name}": (POINTS.encode() * 20, "another format") for name in images}
    cases |= {
        "huge.nii": (make_nifti(dim=make_dim(30_000, 30_000, 30_000)), "does not hold"),
        "huge.nii.gz": (
            gzip.compress(make_nifti(dim=make_dim(30_000, 30_000, 300))),
            "does not hold",
        ),
        "longer.nii.gz": (gzip.compress(make_nifti(dim=make_dim(4, 64, 640))), "does not hold"),
        "negative.nii": (make_nifti(dim=make_dim(-4, -64, 64)), "shape"),
        "far.nii": (make_nifti(vox_offset=2.0**40), "does not hold"),
        "flat.nii": (make_nifti(srow_x=0), "singular"),
        "bomb.nii.gz": (
            append_gzipped_zeros(make_nifti(dim=make_dim(2048, 1024, 1024))[:352], 2),
            "too large",
        ),
        "tail.nii.gz": (append_gzipped_zeros(make_nifti(), 2), "far more than"),
        "huge.tif": (make_tiff(NOISE[0], huge), "does not hold|damaged"),
        "huge-packed.tif": (make_tiff(NOISE[0], huge, compression="zlib"), "does not hold|damaged"),
        "huge-tiled.tif": (make_tiff(NOISE[0], huge, tile=(16, 16)), "does not hold|damaged"),
        "longer-tiled.tif": (
            make_tiff(NOISE[0], {"ImageLength": 128}, tile=(16, 16)),
            "does not hold",
        ),
        "wider.tif": (make_tiff(NOISE[0], {"ImageWidth": 65}) + bytes(64), "does not hold"),
        "half-jpeg.tif": (truncate_half(make_tiff(NOISE[0], compression="jpeg")), "does not hold"),
        "unwritten-strip.tif": (
            make_tiff(NOISE[0], {"StripByteCounts": (2048, 0)}, rowsperstrip=32),
            "does not hold",
        ),
        "huge-imagej.tif": (
            make_tiff(description="ImageJ=1.5\nimages=999999999\nslices=999999999"),
            "damaged",
        ),
        "huge.ome.tif": (make_ome_tiff('SizeZ="4"', 'SizeZ="999999999"'), "does not hold"),
        "longer.ome.tif": (make_ome_tiff('SizeZ="4"', 'SizeZ="9"'), "missing"),
        "bomb.tif": (make_zero_tiff(24 * 2048), "too large"),
        "complex.tif": (make_tiff(NOISE[0] * 1j), "real numbers"),
        "huge.png": (make_png_or_jpeg("PNG", 60_000, 60_000), "size"),
        "large.png": (make_png_or_jpeg("PNG", 9000, 9000), "does not hold"),
        "longer.png": (make_png_or_jpeg("PNG", 128), "Not enough image data"),
        "huge.jpg": (make_png_or_jpeg("JPEG", 60_000, 60_000), "size"),
        "large.jpg": (make_png_or_jpeg("JPEG", 9000, 9000), "does not hold"),
    }
    corruptions = {
        "half-group": (make_byte_editor("zarr.json"), "metadata is damaged"),
        "half-array": (make_byte_editor("0/zarr.json"), "metadata is damaged"),
        "no-group": (make_deleter("zarr.json"), "no group"),
        "no-level": (make_deleter("1"), "lacks some of its levels"),
        "half-chunk": (make_byte_editor("0/c/1/1"), "damaged chunk"),
        "empty-chunk": (make_byte_editor("0/c/1/1", lambda _: b""), "damaged chunk"),
        "huge": (
            make_json_editor("0/zarr.json", "[64, 64]", f"[{10**12}, {10**12}]"),
            "declares a shape",
        ),
        "huge-chunks": (
            make_json_editor("0/zarr.json", "[32, 32]", "[999999, 999999]"),
            "declares a shape",
        ),
        "rising": (make_json_editor("0/zarr.json", "[64, 64]", "[16, 16]"), "a level has shape"),
        "one-axis": (
            make_json_editor("zarr.json", '{"name": "y", "type": "space"}, ', ""),
            "ax[ei]s",
        ),
        "short-scale": (make_json_editor("zarr.json", "[1, 1]", "[5]"), "number for each axis"),
        "scale-elsewhere": (
            make_json_editor("zarr.json", '"scale": [1, 1]', '"path": "s"'),
            "each axis",
        ),
        "not-ome": (make_json_editor("zarr.json", "multiscales", "other"), "no group"),
    }
    cases |= {
        f"{name}.ome.zarr": (partial(write_corrupted_zarr, corrupt_file=corrupt_file), cause)
        for name, (corrupt_file, cause) in corruptions.items()
    }
    return cases | {
        "labels.ome.zarr": (
            partial(write_corrupted_labels, corrupt_file=make_deleter("0/c/1/1")),
            "3 of the 4 chunks",
        ),
        "blosc.ome.zarr": (
            partial(
                write_corrupted_zarr,
                corrupt_file=make_byte_editor("0/c/1/1"),
                compressors=zarr.codecs.BloscCodec(),
            ),
            "damaged chunk",
        ),
        "flipped.ome.zarr": (
            partial(write_corrupted_labels, corrupt_file=make_byte_editor("0/c/0/0", flip_bit)),
            "damaged",
        ),
        "plate.ome.zarr": (write_plate, "such as plate.ome.zarr/A/1"),
        "file.ome.zarr": (make_tiff(), "no group"),
        "empty.csv": (b"", "empty"),
        "half.csv": (POINTS[:-5].encode(), "line 3"),
        "no-label.csv": (POINTS[:-2].encode(), "in column label for point 2"),
        "nan.csv": (POINTS.replace("40.0", "nan").encode(), "in column axis-0 for point 2"),
        "comma.csv": (
            POINTS.replace(",", ";").replace(".", ",").encode(),
            "'3,0' in column axis-0",
        ),
        "total.csv": (f"{POINTS}Total,43,54,3".encode(), "'Total' in column index"),
        "twice.csv": (POINTS.replace("index", "axis-0").encode(), "two columns named axis-0"),
        "headless.csv": (POINTS.split("\n", 1)[1].encode(), "header row"),
        "huge.csv": (POINTS.encode() + b"9" * 10**6, "not a table"),
        "image.csv": (make_tiff(), "not a table"),
        "empty.toml": (b"", "empty"),
        "half.toml": (truncate_half(RECIPE).encode()[:-5], "not valid TOML"),
        "deep.toml": (b"a = " + b"[" * 100_000, "not valid TOML"),
        "huge.toml": (b"#" * 2_000_000, "too large"),
        "image.toml": (make_tiff(), "not a recipe"),
        "other.toml": (b"[project]\nname = 'a'", "project is unknown"),
        "singular.toml": (f"{RECIPE}to_image = [[1, 0], [1, 0]]".encode(), "to_image"),
        "empty.npz": (b"", "not a shape model"),
        "half.npz": (truncate_half(make_npz(mean=NOISE.tobytes())), "not a shape model"),
        "huge.npz": (make_npz(mean=make_npy_header((10**6, 10**6))), "not a shape model"),
        "bomb.npz": (
            make_npz(mean=make_npy_header((10**7,)) + bytes(8 * 10**7)),
            "not a shape model",
        ),
        "image.npz": (make_tiff(), "not a shape model"),
    }


def write_files(directory):
    """Write the files, and return the pattern for each name."""
    causes = {}
    for name, (content, causes[name]) in build_cases().items():
        content(directory / name) if callable(content) else (directory / name).write_bytes(content)
    return causes


def collect_messages(directory):
    """Return each entry point's message for each file, which is "" if it accepts the file."""
    import resource

    import psutil
    from typer.testing import CliRunner

    import napari_laplacian as nl
    from napari_laplacian.cli import app
    from napari_laplacian.files import read_image
    from napari_laplacian.jobs.recipes.document import read_document
    from napari_laplacian.widgets.contributions.reader import get_reader

    def capture_error(call):
        try:
            call()
        except ValueError as error:
            return str(error)
        except Exception as error:
            return type(error).__name__
        return ""

    def run_command(*arguments):
        result = CliRunner().invoke(app, [*map(str, arguments), "-o", "results"])
        shutil.rmtree("results", ignore_errors=True)
        is_clean = result.exit_code and isinstance(result.exception, SystemExit)
        return result.output if is_clean else ""

    def read_with_library(path):
        stored = read_image(path)
        return [np.asarray(level) for level in (stored.data, *stored.coarser)]

    def read_with_reader(path):
        for data, *_ in (get_reader(str(path)) or read_image)(str(path)):
            [np.asarray(level) for level in (data if isinstance(data, list) else [data])]

    def collect_file_messages(path):
        match path.suffix:
            case ".csv":
                return [run_command("dirichlet", "good.tif", "--seeds", path)]
            case ".toml":
                return [
                    capture_error(lambda: read_document(path)),
                    run_command("run", path, "good.tif"),
                ]
            case ".npz":
                output = run_command("cl-shape", "good.tif", "--model", path)
                return [capture_error(lambda: nl.ShapeModel.load(path)), output]
        level = int("coarse" in path.name)
        output = run_command("dirichlet", path, "--seeds", "good.csv", "--level", level)
        return [
            capture_error(lambda: read_with_library(path)),
            capture_error(lambda: read_with_reader(path)),
            output,
        ]

    Path("good.tif").write_bytes(make_tiff(NOISE[0]))
    Path("good.csv").write_text(POINTS)
    limit = psutil.Process().memory_info().vms + MEMORY_HEADROOM_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    return {path.name: collect_file_messages(path) for path in sorted(directory.iterdir())}


if __name__ == "__main__":
    Path("messages.json").write_text(json.dumps(collect_messages(Path(sys.argv[1]))))
