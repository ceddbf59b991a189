"""Storage formats of a graph, and the Laplacian operator built from them."""
