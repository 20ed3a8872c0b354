"""`opticnerve pki` runs the certificate authority of the standalone nodes."""

import datetime
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from ...common.errors import InputError, unknown
from ...security import ROLES
from ..options import add_actions, positive_int, quantity
from ..startup import fast_imports
from ..status import SUCCESS
from ..terminal import print_table

if TYPE_CHECKING:
    from ...security.authority import Authority

_BUILT_IN_5QI = {"urgent": 70, "screening": 6, "public": 9, "default": 9}  # These are the built-in scenarios' slices.


def _add_issue_options(parser: ArgumentParser) -> None:
    parser.add_argument("--role", required=True, choices=ROLES, help="the role that the identity has")
    parser.add_argument(
        "--slice", default="default", help="a camera's slice, which sets its priority at a cloud (default: %(default)s)"
    )
    parser.add_argument(
        "--5qi", dest="five_qi", type=positive_int, metavar="N", help="the 5QI of a slice that is not built in"
    )
    parser.add_argument(
        "--deadline",
        type=quantity("TIME"),
        default=1.0,
        metavar="TIME",
        help="a camera's deadline, by which a cloud orders requests of equal priority (default: %(default)gs)",
    )
    parser.add_argument(
        "--host",
        action="append",
        default=[],
        help="a name or an address at which a cloud or a controller is reached (default: NAME and loopback)",
    )


def add_options(parser: ArgumentParser) -> None:
    add_action = add_actions(parser)
    init = add_action("init", "make a certificate authority")
    issue = add_action("issue", "make an identity, in a folder of its name")
    renew = add_action("renew", "give an identity a new certificate that expires later")
    revoke = add_action("revoke", "revoke all of an identity's certificates")
    publish = add_action("publish", "sign the list of revoked certificates again, for a cloud that was restored")
    listing = add_action("list", "show the certificates that were issued")
    for action in (init, issue, renew, revoke, publish, listing):
        action.add_argument("--dir", type=Path, default="pki", help="the authority's folder (default: %(default)s)")
    for action in (issue, renew, revoke):
        action.add_argument("name", metavar="NAME", help="the name of the identity")
    for action in (issue, renew):
        action.add_argument(
            "--days",
            type=positive_int,
            default=365,
            metavar="N",
            help="the number of days for which the certificate is valid (default: %(default)s)",
        )
    _add_issue_options(issue)


def _issue(authority: "Authority", options: Namespace) -> None:
    from ...security.authority import SERVERS
    from ...security.identity import Principal
    from ...topologies.qos import FIVE_QI

    if options.host and options.role not in SERVERS:
        raise InputError(f"--host is for the roles {' and '.join(SERVERS)}")
    five_qi = options.five_qi or _BUILT_IN_5QI.get(options.slice)
    if not five_qi:
        raise InputError(f"give the slice's --5qi; it is known only for {', '.join(_BUILT_IN_5QI)}")
    if five_qi not in FIVE_QI:
        raise InputError(unknown("5QI", five_qi, list(map(str, FIVE_QI))))
    principal = Principal(options.name, options.role, options.slice, FIVE_QI[five_qi].priority, options.deadline)
    hosts = options.host
    if not hosts and options.role in SERVERS:
        hosts = [options.name, "localhost", "127.0.0.1", "::1"]
    identity = authority.issue(principal, hosts, options.days)
    print(f"Issued {identity.folder}. Copy that folder only to the node or person that it is for.")


def _list(authority: "Authority") -> None:
    from ...security.identity import principal_of

    revoked = authority.revoked()
    now = datetime.datetime.now(datetime.UTC)
    rows = []
    for certificate in authority.issued():
        principal = principal_of(certificate)
        expiry = certificate.not_valid_after_utc
        if certificate.serial_number in revoked:
            state = "revoked"
        elif expiry < now:
            state = "expired"
        else:
            state = "valid"
        qos = (principal.slice, principal.priority) if principal.role == "camera" else ("-", "-")
        rows.append([principal.name, principal.role, *qos, f"{expiry:%Y-%m-%d}", state])
    print_table(["name", "role", "slice", "priority", "until", "state"], rows)


def run(options: Namespace) -> int:
    with fast_imports():
        from ...security.authority import Authority
        from ...security.identity import REVOKED
        from ...security.private_files import lock

    if options.action == "init":
        print(f"Made an authority in {Authority.create(options.dir).folder}. Keep that folder off the nodes.")
        return SUCCESS
    authority = Authority(options.dir)
    lock(options.dir, "`pki` command", wait=True)
    if options.action == "issue":
        _issue(authority, options)
    elif options.action == "renew":
        certificate_path = authority.renew(options.name, options.days)
        print(f"Renewed {certificate_path}. Copy it into that identity's folder, and restart the node that uses it.")
    elif options.action == "revoke":
        authority.revoke(options.name)
        print(f"Revoked {options.name}. Copy {options.dir / REVOKED} into the folder of every other identity.")
    elif options.action == "publish":
        authority.publish()
        print(f"Signed {options.dir / REVOKED} again. Copy it into the identity of a cloud that was restored.")
    else:
        _list(authority)
    return SUCCESS
