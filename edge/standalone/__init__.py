"""A camera as a service on a real machine, which watches a folder or generates load."""
