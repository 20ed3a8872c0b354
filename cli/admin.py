"""`records`, `model` and `audit`."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import grpc

from ..common.errors import HostError, InputError
from ..common.outputs import require_writable
from ..proto import PORT, calls, stream
from ..proto import wire_pb2 as wire
from ..proto.plain import plain_record
from ..standalone.addresses import Address
from ..trust.identity import Identity, require_current
from .nodes import clouds_of, state_of
from .terminal import print_table


@contextmanager
def _calling(target: str, identity: Identity) -> Iterator[Callable[[str], Any]]:
    require_current(identity.certificate)
    try:
        with calls.open_channel(str(Address.parse(target, PORT)), identity, grpc) as channel:
            yield partial(calls.caller, channel)
    except grpc.RpcError as error:
        kind = HostError if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.INTERNAL) else InputError
        raise kind(f"{target}: {calls.trouble_of(error)}") from None


def records(options: Namespace) -> int:
    identity = Identity(options.identity)
    query = wire.Query(older_than=options.older_than, camera=options.camera)
    if options.patient is not None:
        query.pseudonym = Identity(options.identity, "clinician", "camera").pseudonym(options.patient)
    for target in clouds_of(options):
        with _calling(target, identity) as call:
            if options.action == "erase":
                print(f"{target}: erased {call('Erase')(query).records} records", flush=True)
                continue
            for record in call("Read")(query):
                print(json.dumps(plain_record(record)))
    return 0


def _sign(options: Namespace, identity: Identity) -> None:
    from ..cloud.catalogue import Catalogue
    from ..cloud.models import ModelError
    from ..cloud.signing import sign

    require_writable(options.out)
    require_current(identity.certificate)
    if options.out.exists():
        raise InputError(f"{options.out} exists already")
    try:
        signed = sign(onnx := options.file.read_bytes(), options.name, options.version, identity)
        Catalogue().build(options.name, onnx)
    except ModelError as error:
        raise InputError(f"{options.file}: {error}") from None
    options.out.write_bytes(signed)
    print(f"Wrote {options.out}")


def model(options: Namespace) -> int:
    identity = Identity(options.identity, "operator")
    if "file" in options and options.file.stat().st_size > stream.MAX_MODEL_BYTES:
        raise InputError(f"{options.file}: larger than {stream.MAX_MODEL_BYTES // 2**20} MiB")
    if options.action == "sign":
        _sign(options, identity)
        return 0
    for target in clouds_of(options):
        with _calling(target, identity) as call:
            if options.action == "install":
                served = call("Install")(stream.chunks(0, options.file.read_bytes()))
            else:
                served = call("RollBack" if "name" in options else "List")(
                    wire.ModelName(name=vars(options).get("name"))
                )
        rows = ([target, one.name, one.version, ", ".join(one.earlier)] for one in served.models)
        print_table(["cloud", "model", "version", "rolls back to"], rows)
    return 0


def audit(options: Namespace) -> int:
    from ..cloud.audit import BrokenChainError
    from ..cloud.store import FILE, Store

    identity = Identity(options.identity, "cloud")
    if not (path := state_of(options, identity) / FILE).is_file():
        raise InputError(f"{path}: no such store; give the cloud's --state")
    anchored = not options.since
    try:
        for entry in Store(path, identity).audited():
            anchored |= entry.hash == options.since
            if options.show:
                print(json.dumps(entry._asdict()))
        if not anchored:
            raise BrokenChainError("no entry has the hash given to --since, so the log's end has been cut off")
    except BrokenChainError as error:
        print(f"opticnerve: {error}", file=sys.stderr)
        return 1
    print(
        f"The audit log is whole: {entry.number} entries, ending with {entry.hash}",
        file=sys.stderr if options.show else None,
    )
    return 0
