"""`make demo`: open napari on a sample with the Dirichlet dock, or write a PNG if headless."""

import os
import sys
from pathlib import Path

import numpy as np
import skimage

import napari_laplacian as nl
from napari_laplacian import samples

LABEL_COLORS = ("orangered", "cyan", "yellow", "magenta", "lime", "dodgerblue", "orange")


def main() -> None:
    if sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        open_viewer()
    else:
        print("No display was found, so the result is saved as a PNG. The first run compiles.")
        path = Path("demo.png").resolve()
        write_overlay(path)
        print(f"Wrote {path}")


def open_viewer() -> None:
    import napari  # a headless machine may lack Qt's libraries

    viewer = napari.Viewer(show=False)  # shown last, so that the image fits beside the dock
    viewer.open_sample("napari-laplacian", "nuclei_2d")
    viewer.window.add_plugin_dock_widget("napari-laplacian", "Dirichlet")
    viewer.show()
    viewer.reset_view()
    print("The seeds are already painted. Press Run in the Dirichlet panel.")
    napari.run()


def write_overlay(path: Path) -> None:
    """Segment the sample, and save its seeds and its labels side by side."""
    sample = samples.nuclei_2d()
    labels = nl.dirichlet(sample.image, sample.seeds, spacing=sample.geometry.spacing).labels
    labels = np.where(labels == 1, 0, labels)  # seed label 1 is the background

    gray = sample.image / sample.image.max()
    seed_overlay = skimage.color.label2rgb(sample.seeds, gray, ("white", *LABEL_COLORS), alpha=0.9)
    seed_overlay[sample.seeds == 0] = gray[sample.seeds == 0, np.newaxis]
    label_overlay = skimage.color.label2rgb(labels, gray, LABEL_COLORS, alpha=0.35)
    skimage.io.imsave(path, skimage.util.img_as_ubyte(np.hstack([seed_overlay, label_overlay])))


if __name__ == "__main__":
    main()
