"""Read and write images, labels and tables, with their geometry."""

from .csv_table import write_csv
from .dispatch import read_image, split_extension, write_image, write_labels
from .stored import Stored

__all__ = ["Stored", "read_image", "split_extension", "write_csv", "write_image", "write_labels"]
