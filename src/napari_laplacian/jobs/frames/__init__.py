"""The frame, a job's unit of work: its layout in the image, its inputs and its propagated seeds."""
