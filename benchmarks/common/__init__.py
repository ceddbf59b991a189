"""Inputs, scores, peers and measurement tools that the benchmark scripts share."""
