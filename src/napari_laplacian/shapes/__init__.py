"""Shape models: training them from outlines, and fitting them to images.

A shape is a closed mesh in physical coordinates, of segments in 2-D and triangles in 3-D, so the
same code serves both. The origin is at pixel (0, …, 0).
"""
