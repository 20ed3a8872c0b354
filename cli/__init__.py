"""The command line. `main.py` dispatches, `commands/` has a module for each command, and the rest is shared by them."""
