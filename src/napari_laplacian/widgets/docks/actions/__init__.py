"""Button groups that act on the form and the results of a dock."""
