"""Runs users' own Ryu and OS-Ken applications."""
