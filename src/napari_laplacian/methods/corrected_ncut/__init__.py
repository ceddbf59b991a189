"""Two-way normalized cuts by corrected Laplacians, with a lower bound on the cost."""
