"""One dock widget for each method, and their base classes."""
