from dataclasses import replace

import numpy as np
import pytest

from napari_laplacian.api.dirichlet import InteractiveSegmenter
from napari_laplacian.core.geometry import Geometry
from napari_laplacian.jobs.axes import Axes
from napari_laplacian.jobs.dirichlet import SEGMENT
from napari_laplacian.jobs.frame_reader import read_frame
from napari_laplacian.jobs.frames.frame import EmptyInputError
from napari_laplacian.jobs.job import Job
from napari_laplacian.jobs.sources import Raster

EXPECTED_LABELS = np.tile(np.where(np.arange(16) < 4, 1, 2), (12, 1))


@pytest.fixture
def seeds():
    return EXPECTED_LABELS * np.isin(np.arange(16), [0, 15])


@pytest.fixture
def frame(seeds):
    image = Raster(100.0 * EXPECTED_LABELS, Geometry.from_components(2))
    job = Job(SEGMENT, image, Axes("YX"), {"seeds": Raster(seeds, image.geometry)})
    return read_frame(job, ())


def test_preview_ignores_strokes_made_while_it_runs(frame, seeds, monkeypatch):
    compute_preview = InteractiveSegmenter.compute_preview

    def paint_and_compute_preview(*arguments):
        seeds[:] = 7
        return compute_preview(*arguments)

    monkeypatch.setattr(InteractiveSegmenter, "compute_preview", paint_and_compute_preview)
    _, labels = SEGMENT.compute_preview(frame, None)
    assert (frame.inputs["seeds"] == 7).all()
    np.testing.assert_array_equal(labels, EXPECTED_LABELS)


def test_preview_counts_only_seeds_inside_mask(frame):
    frame = replace(frame, inputs={**frame.inputs, "mask": EXPECTED_LABELS == 2})
    with pytest.raises(EmptyInputError, match="Only label 2 has seeds inside the mask"):
        SEGMENT.compute_preview(frame, None)
