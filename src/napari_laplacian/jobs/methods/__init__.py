"""The `Method` declarations, which connect public functions to widgets, recipes and commands."""
