"""Connectivities beyond the plain lattice: neighborhoods, the pyramid and shortcuts."""
