from ...common.errors import InputError


class ModelError(InputError):
    """A model cannot be served. The message says why."""
