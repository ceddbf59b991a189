"""Segmentation, interpolation and filtering algorithms on a `Graph`, one package per method."""
