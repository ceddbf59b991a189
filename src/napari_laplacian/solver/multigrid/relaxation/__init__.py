"""Gauss–Seidel smoothers fused with the grid transfers, for each storage format of a level."""
