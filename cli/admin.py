"""`records`, `model` and `audit`."""

import asyncio
import json
import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import grpc

from ..common.addresses import Address
from ..common.errors import HostError, InputError
from ..common.outputs import require_writable
from ..proto import PORT, calls, stream
from ..proto import wire_pb2 as wire
from ..proto.json_format import plain_record
from ..proto.pinning import certificate_to_pin
from ..security import SYNTHETIC_PSEUDONYM, SecurityError
from ..security.identity import Identity, require_current
from ..security.revocation import RevocationList
from .nodes import clouds_of, state_of
from .terminal import print_table


@contextmanager
def _calling(target: str, identity: Identity) -> Iterator[Callable[[str], Any]]:
    require_current(identity.certificate)
    address = str(Address.parse(target, PORT))
    revocations = RevocationList(identity)
    try:
        pinned = asyncio.run(certificate_to_pin(address, identity, revocations))
    except (OSError, SecurityError) as error:
        raise HostError(f"{target}: {str(error) or 'the TLS handshake timed out'}") from None
    try:
        with calls.open_channel(address, identity, grpc, pinned) as channel:
            yield partial(calls.caller, channel)
    except grpc.RpcError as error:
        if error.code() is grpc.StatusCode.UNIMPLEMENTED:
            raise HostError(f"{target}: this cloud runs an older opticnerve; upgrade it first") from None
        kind = HostError if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.INTERNAL) else InputError
        raise kind(f"{target}: {calls.trouble_of(error)}") from None


def _queries(options: Namespace) -> list[wire.Query]:
    """For a patient, return two: by that `patient_id`, and then by a photograph of that name which had none."""
    query = partial(wire.Query, older_than=options.older_than, camera=options.camera, id=options.id)
    if options.synthetic:
        return [query(pseudonym=SYNTHETIC_PSEUDONYM)]
    if options.patient is None:
        return [query()]
    identity = Identity(options.identity, "clinician", "camera")
    return [
        query(pseudonym=identity.pseudonym(options.patient)),
        query(pseudonym=identity.file_pseudonym(options.patient)),
    ]


def _count(query: wire.Query, targets: Sequence[str], identity: Identity) -> Counter[str]:
    """Return how many records of each camera fit, over all the clouds."""
    counts = Counter[str]()
    for target in targets:
        with _calling(target, identity) as call:
            counts.update(dict(call("Count")(query).by_camera))
    return counts


def _require_one_person(identified: Counter[str], unidentified: Counter[str]) -> None:
    """Two clinics may both have a patient 1001, and any camera may use the name IMG_0007 again."""
    if len(identified) + unidentified.total() <= 1:
        return
    found = [f"{count} from {camera}" for camera, count in sorted(identified.items())]
    found += [f"{count} from {camera} with only that file name" for camera, count in sorted(unidentified.items())]
    raise InputError(
        f"--patient fits records that may be of different people: {', '.join(found)}; "
        "choose with --camera or --id, or give --all if you mean them all"
    )


def _confirm_erasure(count: int) -> None:
    print(f"This will erase {count} records for good. Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("nothing was erased; answer yes, or give --yes in a script")


def _erase(options: Namespace, queries: Sequence[wire.Query], targets: Sequence[str], identity: Identity) -> int:
    began = time.time()
    if options.older_than is not None and not options.yes:
        count = sum(_count(query, targets, identity).total() for query in queries)
        if count:
            _confirm_erasure(count)
    total = 0
    for target in targets:
        erased = 0
        with _calling(target, identity) as call:
            for query in queries:
                if options.older_than is not None:  # Records that came of age during the question were not counted.
                    query.older_than = options.older_than + max(time.time() - began, 0)
                erased += call("Erase")(query).records
        print(f"{target}: erased {erased} records", flush=True)
        total += erased
    if options.patient is not None and options.older_than is None and not total:
        print("opticnerve: no record of that patient was found; check the identifier and the clouds", file=sys.stderr)
        return 1
    return 0


def records(options: Namespace) -> int:
    identity = Identity(options.identity)
    queries = _queries(options)
    targets = list(dict.fromkeys(clouds_of(options)))
    if options.patient is not None and not options.all:
        by_identifier, by_file_name = queries
        _require_one_person(_count(by_identifier, targets, identity), _count(by_file_name, targets, identity))
    if options.action == "erase":
        return _erase(options, queries, targets, identity)
    for target in targets:
        with _calling(target, identity) as call:
            for query in queries:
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
