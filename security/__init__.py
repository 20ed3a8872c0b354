"""The PKI that identifies nodes and people, and the keys that protect what a node stores."""

from ..common.errors import InputError

ROLES = ("camera", "clinician", "operator", "cloud", "controller", "switch")
PSEUDONYM_BYTES = 16
SYNTHETIC_PSEUDONYM = bytes(PSEUDONYM_BYTES)  # This marks the invented patients of `edge --rate`.


class SecurityError(InputError):
    """A certificate, a key or something that they protect cannot be used. The message says why."""
