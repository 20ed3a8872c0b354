"""Readers of topology files and capacity traces."""
