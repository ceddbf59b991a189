"""Conversion between napari layers and job sources, and the display and editing of results."""
