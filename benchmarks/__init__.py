"""The scripts behind docs/benchmarks.md: `python -m benchmarks.SCRIPT DATA_DIRECTORY [PART...]`."""
