"""The aggregation multigrid preconditioner: coarsening, smoothers and the K-cycle."""
