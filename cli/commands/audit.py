"""`opticnerve audit` verifies the hash chain of a standalone cloud's audit log."""

import sys
from argparse import ArgumentParser, Namespace

from ...common.errors import InputError
from ..nodes import add_identity, add_state, state_folder
from ..startup import fast_imports
from ..status import FAILED, SUCCESS


def add_options(parser: ArgumentParser) -> None:
    add_identity(parser, "the cloud")
    add_state(parser, "the cloud's store")
    parser.add_argument(
        "--since", metavar="HASH", help="a hash that the log once ended with, and that it must still hold"
    )
    parser.add_argument("--show", action="store_true", help="print each entry as a line of JSON")


def run(options: Namespace) -> int:
    with fast_imports():
        import json

        from ...cloud.audit import BrokenChainError
        from ...cloud.store import STORE_FILE, Store
        from ...security.identity import Identity

    identity = Identity(options.identity, "cloud")
    path = state_folder(options, identity) / STORE_FILE
    if not path.is_file():
        raise InputError(f"{path}: no such store; give the cloud's --state")
    holds_hash = False
    try:
        for entry in Store(path, identity).audit_entries():
            if entry.hash == options.since:
                holds_hash = True
            if options.show:
                print(json.dumps(entry._asdict()))
        if options.since and not holds_hash:
            raise BrokenChainError("no entry has the hash given to --since, so the log's end has been cut off")
    except BrokenChainError as error:
        print(f"opticnerve: {error}", file=sys.stderr)
        return FAILED
    output = sys.stderr if options.show else sys.stdout  # With --show, standard output holds only JSON.
    print(f"The audit log is whole: {entry.number} entries, ending with {entry.hash}", file=output)
    return SUCCESS
