"""Graphs built from images and point sets, and the maps between pixels and nodes."""
