"""What the standalone nodes, and the commands that administer them, share: their options and their start."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from ..proto import PORT, SWITCH_INTERVAL

if TYPE_CHECKING:
    from ..security.identity import Identity


def add_identity(parser: ArgumentParser, owner: str) -> None:
    parser.add_argument(
        "--identity",
        type=Path,
        required=True,
        metavar="DIR",
        help=f"the identity folder of {owner}, as `pki issue` made it",
    )


def add_state(parser: ArgumentParser, contents: str) -> None:
    parser.add_argument(
        "--state", type=Path, metavar="DIR", help=f"the folder that holds {contents} (default: state/NAME)"
    )


def add_clouds(parser: ArgumentParser, if_several: str = "each is asked") -> None:
    parser.add_argument(
        "--cloud",
        action="append",
        metavar="HOST:PORT",
        help=f"the address of a cloud; if several are given, {if_several} (default: 127.0.0.1:{PORT})",
    )


def state_folder(options: Namespace, identity: "Identity") -> Path:
    return Path(options.state or Path("state", identity.principal.name))


def cloud_targets(options: Namespace) -> list[str]:
    """Return the clouds' addresses as they were given. One `--cloud` may hold several, with commas between them."""
    return [target for given in options.cloud or [str(PORT)] for target in given.split(",")]


def start_node(options: Namespace, role: str) -> "Identity":
    """Set the process up as a standalone node, and return its identity, which must be current and have that role."""
    import logging

    from ..security.identity import Identity, require_unexpired

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    sys.setswitchinterval(SWITCH_INTERVAL)
    identity = Identity(options.identity, role)
    require_unexpired(identity.certificate)
    return identity
