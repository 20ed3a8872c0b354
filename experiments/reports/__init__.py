"""Pages, plots and tables, drawn from stored results alone."""
