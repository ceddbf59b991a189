"""Graph-based segmentation: image → graph → Laplacian solve → cut.

The public names are listed in `__init__.pyi`. They are imported on first use, so that napari's
plugin discovery stays fast.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
