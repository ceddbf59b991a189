import pytest

from napari_laplacian.files import write_csv
from napari_laplacian.jobs.recipes.document import InputEntry
from napari_laplacian.jobs.recipes.points_table import read_points

POINTS = "index,axis-0,axis-1,kind\n0,3.5,4.0,2\n1,40.0,50.0,1\n"
DIALECTS = {
    "napari": POINTS,
    "semicolons": POINTS.replace(",", ";"),
    "tabs": POINTS.replace(",", "\t"),
    "spaces": POINTS.replace(",", ", "),
    "capitals": POINTS.upper(),
    "pandas": POINTS.removeprefix("index"),
    "excel": "\ufeff" + POINTS.replace("\n", ",\r\n") + ",,,,\r\n",
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_read_points_accepts_csv_dialect(tmp_path, dialect):
    (tmp_path / "a.csv").write_bytes(DIALECTS[dialect].encode())
    coordinates, values = read_points(tmp_path / "a.csv", InputEntry(file="a.csv"))
    assert (coordinates.tolist(), values.tolist()) == ([[3.5, 4], [40, 50]], [2, 1])


def test_read_points_restores_names_escaped_as_formulas(tmp_path):
    write_csv(tmp_path / "a.csv", {"axis-0": [1, 2], "value": ["-ve", "'t"]})
    assert read_points(tmp_path / "a.csv", InputEntry(file="a.csv"))[1].tolist() == ["-ve", "'t"]
