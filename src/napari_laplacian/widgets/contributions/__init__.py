"""The reader, writers, samples and menu commands that napari.yaml contributes to napari."""
