"""CL-Shape: a normalized cut whose Laplacian is corrected toward a shape model."""
