"""Linear solves and eigenpairs of graph Laplacians, independent of images."""
