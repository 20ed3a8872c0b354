"""Draws pages, plots and tables from stored results alone."""
