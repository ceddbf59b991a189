"""Fitting of a shape model to an image: a global search, then active shape refinement."""
