"""Who a node is, and the keys that protect what it stores."""

ROLES = ("camera", "clinician", "operator", "cloud", "controller", "switch")


class TrustError(ValueError):
    """A certificate, a key or something that they protect cannot be used. The message says why."""
