"""Procedural training images in 2-D and 3-D: shapes, a scene, its appearance, its acquisition."""
