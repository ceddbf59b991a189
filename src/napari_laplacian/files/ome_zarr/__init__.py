"""OME-Zarr: group discovery, lazy reading and pyramid writing."""
