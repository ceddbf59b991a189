"""Training of the object prior on procedural images. This package is not part of the wheel."""
