"""Small types and array utilities that every other package uses."""
