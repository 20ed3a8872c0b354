"""`opticnerve records` reads or erases the results that standalone clouds have stored."""

import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from ...common.errors import InputError
from ...security import SYNTHETIC_PSEUDONYM
from ..nodes import add_clouds, add_identity, cloud_targets
from ..options import add_actions, quantity
from ..startup import fast_imports
from ..status import FAILED, SUCCESS

if TYPE_CHECKING:
    from ...proto.wire_pb2 import Query
    from ...security.identity import Identity


def _request_id(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**64:
        raise ArgumentTypeError("must be the `id` of an answer, which is a whole number")
    return int(text)


def _add_selection(parser: ArgumentParser) -> None:
    add_identity(parser, "a clinician")
    add_clouds(parser)
    patients = parser.add_mutually_exclusive_group()
    patients.add_argument(
        "--patient",
        metavar="ID",
        help="select a patient by `patient_id`, or by the stem of a photograph that had none",
    )
    patients.add_argument("--synthetic", action="store_true", help="select the invented patients of `edge --rate`")
    parser.add_argument(
        "--older-than", type=quantity("AGE"), metavar="TIME", help="select the records older than this, such as 90d"
    )
    parser.add_argument("--camera", metavar="NAME", help="select the records that this camera sent")
    parser.add_argument("--id", type=_request_id, metavar="N", help="select one record, by the `id` of its answer")
    parser.add_argument(
        "--all", action="store_true", help="take all the records that --patient fits, even if of several people"
    )


def add_options(parser: ArgumentParser) -> None:
    add_action = add_actions(parser)
    _add_selection(add_action("read", "print the selected records, each as a line of JSON"))
    erase = add_action("erase", "erase the records of a patient, or those past an age")
    _add_selection(erase)
    erase.add_argument("--yes", action="store_true", help="erase by age without asking for confirmation")


def _queries(options: Namespace) -> list["Query"]:
    """Return the queries. A patient takes two: by `patient_id`, and by the name of a photograph that had none."""
    from ...proto.wire_pb2 import Query
    from ...security.identity import Identity

    query = partial(Query, older_than=options.older_than, camera=options.camera, id=options.id)
    if options.synthetic:
        return [query(pseudonym=SYNTHETIC_PSEUDONYM)]
    if options.patient is None:
        return [query()]
    identity = Identity(options.identity, "clinician", "camera")
    return [
        query(pseudonym=identity.pseudonym(options.patient)),
        query(pseudonym=identity.file_pseudonym(options.patient)),
    ]


def _count(query: "Query", targets: Sequence[str], identity: "Identity") -> Counter[str]:
    """Return how many records of each camera fit the query, over all the clouds."""
    from ..cloud_client import connect

    counts = Counter[str]()
    for target in targets:
        with connect(target, identity) as cloud:
            counts.update(dict(cloud.screening.Count(query).by_camera))
    return counts


def _require_one_person(identified: Counter[str], unidentified: Counter[str]) -> None:
    """Refuse records that may be of several people. Two clinics may both have a patient 1001, and file names recur."""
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


def _erase(options: Namespace, queries: Sequence["Query"], targets: Sequence[str], identity: "Identity") -> int:
    from ..cloud_client import connect

    started = time.time()
    if options.older_than is not None and not options.yes:
        count = sum(_count(query, targets, identity).total() for query in queries)
        if count:
            _confirm_erasure(count)
    total = 0
    for target in targets:
        erased = 0
        with connect(target, identity) as cloud:
            for query in queries:
                if options.older_than is not None:  # Records that came of age during the question were not counted.
                    query.older_than = options.older_than + max(time.time() - started, 0)
                erased += cloud.screening.Erase(query).records
        print(f"{target}: erased {erased} records", flush=True)
        total += erased
    if options.patient is not None and options.older_than is None and not total:
        print("opticnerve: no record of that patient was found; check the identifier and the clouds", file=sys.stderr)
        return FAILED
    return SUCCESS


def run(options: Namespace) -> int:
    with fast_imports():
        import json

        from ...proto.json_format import record_to_dict
        from ...security.identity import Identity
        from ..cloud_client import connect

    identity = Identity(options.identity)
    queries = _queries(options)
    targets = list(dict.fromkeys(cloud_targets(options)))
    if options.patient is not None and not options.all:
        by_identifier, by_file_name = queries
        _require_one_person(_count(by_identifier, targets, identity), _count(by_file_name, targets, identity))
    if options.action == "erase":
        return _erase(options, queries, targets, identity)
    for target in targets:
        with connect(target, identity) as cloud:
            for query in queries:
                for record in cloud.screening.Read(query):
                    print(json.dumps(record_to_dict(record)))
    return SUCCESS
