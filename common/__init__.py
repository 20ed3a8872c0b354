"""Helpers that every package may use: errors, users' input files, output folders, tables and worker processes."""
