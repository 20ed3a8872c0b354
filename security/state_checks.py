"""Guards a node against starting on the wrong state: an empty one, or one restored with an old CRL."""

import json
import logging
from contextlib import suppress
from pathlib import Path

from ..common.errors import InputError
from .identity import REVOKED, Identity
from .private_files import write_private
from .revocation import RevocationList

_LOCATIONS = "state-locations.json"  # This is in the identity's folder.
_WITNESS = "witness"  # This and the record of its ctime are in a cloud's state folder.
_WITNESS_CTIME = "witness.ctime"

log = logging.getLogger(__name__)


def _locations(identity: Identity) -> dict[str, str]:
    """Return the folder that each relative `--state` last led to."""
    try:
        return dict(json.loads((identity.folder / _LOCATIONS).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def require_usual_location(state: Path, identity: Identity, kind: str, marker: str) -> None:
    """Refuse to make a new state only because the node was started from another working directory.

    `kind` names the state in messages, and `marker` is a file that every state of that kind holds.
    """
    if (state / marker).exists():
        return
    usual = _locations(identity).get(str(state))
    if usual and Path(usual, marker).exists():
        raise InputError(
            f"the {kind} of {identity.principal.name} is in {usual}, and {state} here holds none; "
            f"give --state {usual}, or --state {state.absolute()} to make a new one"
        )
    log.warning("there is no %s in %s, so a new and empty one is made", kind, state.absolute())


def remember_location(state: Path, identity: Identity) -> None:
    """Record where a relative `--state` led, for `require_usual_location`."""
    locations = _locations(identity)
    if state.is_absolute() or locations.get(str(state)) == str(state.absolute()):
        return
    locations[str(state)] = str(state.absolute())
    with suppress(OSError):  # A container's identity is read-only, and its working directory is fixed.
        write_private(identity.folder / _LOCATIONS, json.dumps(locations).encode())


def require_current_revocations(state: Path, identity: Identity, revocations: RevocationList) -> None:
    """Refuse to serve from a restored state until the cloud has a CRL that was signed after the restore.

    No copy keeps a file's ctime, so a witness file whose ctime differs from the one on record was copied.
    """
    witness = state / _WITNESS
    record = state / _WITNESS_CTIME
    if not witness.exists():
        write_private(witness)
    status = witness.stat()
    ctime = str(status.st_ctime_ns).encode()
    if record.exists():
        if record.read_bytes() == ctime:
            return
        # A CRL's time is in whole seconds.
        if not revocations.reads_authority and revocations.signed_at < int(status.st_ctime):
            raise InputError(
                f"{state} was restored or copied, so this cloud may not know of the latest revocations; "
                f"run `opticnerve pki publish` at the authority, and copy its {REVOKED} into {identity.folder}"
            )
    write_private(record, ctime)
