"""The cloud node."""
