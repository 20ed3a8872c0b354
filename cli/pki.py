"""`pki`."""

import datetime
from argparse import Namespace

from ..common.errors import InputError, unknown
from ..security.authority import SERVERS, Authority
from ..security.identity import REVOKED, Principal, principal_of
from ..security.private_files import lock
from ..topologies.qos import FIVE_QI
from .terminal import print_table

_USUAL_5QI = {"urgent": 70, "screening": 6, "public": 9, "default": 9}  # as in the built-in scenarios


def _issue(authority: Authority, options: Namespace) -> None:
    if options.host and options.role not in SERVERS:
        raise InputError(f"--host is for the roles {' and '.join(SERVERS)}")
    if not (five_qi := options.five_qi or _USUAL_5QI.get(options.slice)):
        raise InputError(f"give the slice's --5qi; it is known only for {', '.join(_USUAL_5QI)}")
    if five_qi not in FIVE_QI:
        raise InputError(unknown("5QI", five_qi, list(map(str, FIVE_QI))))
    principal = Principal(options.name, options.role, options.slice, FIVE_QI[five_qi].priority, options.deadline)
    hosts = options.host or [options.name, "localhost", "127.0.0.1", "::1"] * (options.role in SERVERS)
    print(f"Issued {authority.issue(principal, hosts, options.days).folder}. Copy that folder to its holder alone.")


def _list(authority: Authority) -> None:
    revoked, now, rows = authority.revoked(), datetime.datetime.now(datetime.UTC), []
    for certificate in authority.issued():
        principal, end = principal_of(certificate), certificate.not_valid_after_utc
        state = "revoked" if certificate.serial_number in revoked else "expired" if end < now else "valid"
        served = (principal.slice, principal.priority) if principal.role == "camera" else ("-", "-")
        rows.append([principal.name, principal.role, *served, f"{end:%Y-%m-%d}", state])
    print_table(["name", "role", "slice", "priority", "until", "state"], rows)


def pki(options: Namespace) -> int:
    if options.action == "init":
        print(f"Made an authority in {Authority.create(options.dir).folder}. Keep that folder off the nodes.")
        return 0
    authority = Authority(options.dir)
    lock(options.dir, "`pki` command", wait=True)
    if options.action == "issue":
        _issue(authority, options)
    elif options.action == "renew":
        print(f"Renewed {authority.renew(options.name, options.days)}. Copy it to its holder, and restart that.")
    elif options.action == "revoke":
        authority.revoke(options.name)
        print(f"Revoked {options.name}. Copy {options.dir / REVOKED} into every other holder's identity.")
    elif options.action == "publish":
        authority.publish()
        print(f"Signed {options.dir / REVOKED} again. Copy it into the identity of a cloud that was restored.")
    else:
        _list(authority)
    return 0
