class ModelError(ValueError):
    """A model cannot be served. The message says why."""
