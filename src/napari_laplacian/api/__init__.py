"""The public functions: each validates its input, builds a graph and runs a method on it."""
