"""A cloud as a service on a real machine."""
