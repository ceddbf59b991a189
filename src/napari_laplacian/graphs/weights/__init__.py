"""Edge weights from pixel values: normalization, denoising and affinity functions."""
