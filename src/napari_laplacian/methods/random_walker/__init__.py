"""The random walker: seeded segmentation as one Dirichlet problem per label."""
