"""Recipes: save a Job as TOML, and run it again on any number of files."""
