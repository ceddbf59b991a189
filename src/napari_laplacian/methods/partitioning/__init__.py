"""Unseeded segmentation: normalized cuts, isoperimetric cuts and their shared steps."""
