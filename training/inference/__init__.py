"""The use of a trained prior on a whole image, for scoring: zoom, predict, and solve."""
