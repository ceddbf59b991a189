"""Splitting of touching objects at the necks of their shape."""
