"""The entries of File ▸ Open Sample."""

import napari
from qtpy.QtCore import QTimer

from ... import samples, shape_samples
from ...files import Stored
from ..layers.roles import ROLE_KEY, LayerRole
from .reader import LayerData, build_layer_data


def load_nuclei_2d() -> list[LayerData]:
    return _build_seeded_layers(samples.nuclei_2d())


def load_nuclei_3d() -> list[LayerData]:
    return _build_seeded_layers(samples.nuclei_3d())


def load_coins() -> list[LayerData]:
    return _build_seeded_layers(samples.coins())


def load_corrupted_ellipse() -> list[LayerData]:
    return _build_shape_layers(shape_samples.corrupted_ellipse())


def load_bean_2d() -> list[LayerData]:
    return _build_shape_layers(shape_samples.bean_2d())


def load_bean_3d() -> list[LayerData]:
    return _build_shape_layers(shape_samples.bean_3d())


def _build_seeded_layers(sample: samples.Sample) -> list[LayerData]:
    (seeds,) = build_layer_data(Stored(sample.seeds, sample.geometry, is_labels=True), "seeds")
    seeds[1]["metadata"] |= {ROLE_KEY: LayerRole.SEEDS, "background_label": 1}
    return [*build_layer_data(Stored(sample.image, sample.geometry), sample.name), seeds]


def _build_shape_layers(sample: shape_samples.ShapeSample) -> list[LayerData]:
    if (viewer := napari.current_viewer()) is not None:
        QTimer.singleShot(0, viewer.fit_to_view)  # napari fits the view to the first layer only
    geometry = sample.training_geometry
    return [
        *build_layer_data(Stored(sample.training_image, geometry), "training image"),
        *build_layer_data(Stored(sample.training_masks, geometry, True), "training masks"),
        *build_layer_data(Stored(sample.image, sample.geometry), sample.name),
    ]
