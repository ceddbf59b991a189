"""Methods applied to arrays with world coordinates, axes and frames, independent of any GUI."""
