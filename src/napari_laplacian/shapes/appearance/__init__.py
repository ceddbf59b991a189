"""Appearance models: the image features around a shape, and their classifiers."""
