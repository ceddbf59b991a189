import numpy as np
import pytest
from napari.layers import Labels

from napari_laplacian.widgets.layers.roles import ROLE_KEY, LayerRole, get_role


@pytest.mark.parametrize(("name", "expected"), [("My Seeds", LayerRole.SEEDS), ("cells", None)])
def test_get_role_defaults_to_role_in_name(name, expected):
    assert get_role(Labels(np.zeros((2, 2), int), name=name)) is expected


def test_get_role_prefers_metadata_to_name():
    layer = Labels(np.zeros((2, 2), int), name="seedling labels")
    layer.metadata[ROLE_KEY] = LayerRole.RESULT
    assert get_role(layer) is LayerRole.RESULT
