"""Slice interpolation: segmentation of a volume from a few fully labeled slices."""
