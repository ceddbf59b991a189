"""Reusable controls: layer selectors, the job form, plots and file dialogs."""
