"""Background execution: worker threads, the solve pipeline and the live-mode trigger."""
