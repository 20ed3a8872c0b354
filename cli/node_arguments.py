"""The arguments of the standalone nodes, and of the commands that look after them."""

import argparse
from pathlib import Path
from typing import Any

from ..proto import PORT, RISK, SPLITS
from ..security import ROLES
from .parsing import add_command, add_device, existing_file, positive, quantity

_TIME = quantity("TIME")


def _request_id(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**64:
        raise argparse.ArgumentTypeError("must be the `id` of an answer, which is a whole number")
    return int(text)


def _add_identity(added: argparse.ArgumentParser, whose: str) -> None:
    added.add_argument("--identity", type=Path, required=True, metavar="DIR", help=f"{whose}, from `pki issue`")


def _add_state(added: argparse.ArgumentParser, holds: str) -> None:
    added.add_argument("--state", type=Path, metavar="DIR", help=f"{holds} (default: state/NAME)")


def _add_clouds(added: argparse.ArgumentParser, several: str) -> None:
    added.add_argument("--cloud", action="append", metavar="HOST:PORT", help=f"default: 127.0.0.1:{PORT}. {several}")


def _actions(command: argparse.ArgumentParser, **summaries: str) -> list[argparse.ArgumentParser]:
    actions = command.add_subparsers(dest="action", required=True, metavar="ACTION")
    return [actions.add_parser(name, help=summary, description=summary) for name, summary in summaries.items()]


def _add_edge(commands: Any) -> None:
    edge = add_command(commands, "edge", "nodes", "run a camera that sends each photograph that lands in a folder")
    edge.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="to watch; or with --rate, to go round")
    _add_identity(edge, "a camera's")
    _add_clouds(edge, "Give several to fail over, in that order")
    _add_state(edge, "its spool")
    add = edge.add_argument
    add(
        "--answers", type=Path, default="answers", metavar="DIR", help="for a JSON file a photograph (default: answers)"
    )
    add("--patients", type=existing_file, metavar="TABLE", help="a photograph then waits for its row")
    add("--model", default=RISK, help="risk (default), alternet, capt-dr, or one that was installed")
    add("--split", choices=SPLITS, help="default: segment for risk, else shrink")
    add("--octa", type=Path, metavar="DIR", help="for capt-dr: a STEM.npy or STEM.tif beside each photograph's name")
    add("--spool-mib", type=positive, default=4096, metavar="N", help="the most that it holds (default: 4096)")
    add("--once", action="store_true", help="send what is there now, and stop; exit with 3 if any is left")
    add("--rate", type=quantity("FREQUENCY"), help="make load in place of watching: Poisson arrivals such as 2/s")
    add("--duration", type=_TIME, metavar="TIME", help="of that load")
    add("--drain", type=_TIME, default=8.0, metavar="TIME", help="to wait for answers on stopping (default: 8s)")
    add("--out", type=Path, metavar="DIR", help="write the results of a run there on stopping")
    add("--budgets", type=existing_file, metavar="FILE", help="YAML with `budgets`, of which its slice's are judged")


def _add_servers(commands: Any) -> None:
    cloud = add_command(commands, "cloud", "nodes", "run a cloud")
    _add_identity(cloud, "a cloud's")
    _add_state(cloud, "its store and models")
    cloud.add_argument("--listen", default=f"127.0.0.1:{PORT}", metavar="HOST:PORT", help="default: %(default)s")
    metrics = "for Prometheus, or `off` (default: %(default)s)"
    cloud.add_argument("--metrics", default="127.0.0.1:9464", metavar="HOST:PORT", help=metrics)
    graded = "CSV of `image` and `dr_grade`, which a new retinopathy model must pass"
    cloud.add_argument("--validation", type=existing_file, metavar="TABLE", help=graded)
    cloud.add_argument("--workers", type=positive, metavar="N", help="default: one a core")
    add_device(cloud)
    controller = add_command(
        commands, "controller", "nodes", "run the controller of a scenario's switches", scenario=True
    )
    _add_identity(controller, "a controller's")
    controller.add_argument("--listen", default="127.0.0.1:6653", metavar="HOST:PORT", help="default: %(default)s")


def _add_pki(commands: Any) -> None:
    _, issue, renew, revoke, _, _ = actions = _actions(
        add_command(commands, "pki", "pki", "make an authority, and issue, renew and revoke certificates"),
        init="make an authority",
        issue="make an identity, in a folder of its name",
        renew="give an identity a later certificate",
        revoke="revoke all of an identity's certificates",
        publish="sign the list of revoked certificates again, for a cloud that was restored",
        list="show what was issued",
    )
    for added in actions:
        added.add_argument("--dir", type=Path, default="pki", help="the authority's folder (default: pki)")
    for added in (issue, renew, revoke):
        added.add_argument("name", metavar="NAME")
    for added in (issue, renew):
        added.add_argument("--days", type=positive, default=365, metavar="N", help="that it is valid (default: 365)")
    issue.add_argument("--role", required=True, choices=ROLES)
    issue.add_argument("--slice", default="default", help="of a camera, which sets its priority at a cloud")
    issue.add_argument("--5qi", dest="five_qi", type=positive, metavar="N", help="of a slice that is not built in")
    issue.add_argument(
        "--deadline", type=_TIME, default=1.0, metavar="TIME", help="orders equal priorities (default: 1s)"
    )
    reached = "a name or address of a cloud or controller (default: NAME and loopback)"
    issue.add_argument("--host", action="append", default=[], help=reached)


def _add_care(commands: Any) -> None:
    _, erase = actions = _actions(
        add_command(commands, "records", "admin", "read or erase the results that clouds have stored"),
        read="print them, as a line of JSON each",
        erase="erase those of a patient, or of an age",
    )
    for added in actions:
        _add_identity(added, "a clinician's")
        _add_clouds(added, "Give several to ask each")
        whose = added.add_mutually_exclusive_group()
        whose.add_argument("--patient", metavar="ID", help="a `patient_id`, or without one a photograph's stem")
        whose.add_argument("--synthetic", action="store_true", help="the invented patients of `edge --rate`")
        added.add_argument("--older-than", type=quantity("AGE"), metavar="TIME", help="such as 90d")
        added.add_argument("--camera", metavar="NAME")
        added.add_argument("--id", type=_request_id, metavar="N", help="one record, by the `id` of its answer")
        added.add_argument(
            "--all", action="store_true", help="all that --patient fits, even if it may be several people"
        )
    erase.add_argument("--yes", action="store_true", help="erase by age without asking")
    sign, install, rollback, listing = actions = _actions(
        add_command(commands, "model", "admin", "sign a model, and change those that clouds serve"),
        sign="sign an ONNX file",
        install="have a cloud verify and validate a signed model, and then serve it",
        rollback="return to the version before",
        list="show what is served",
    )
    for added in actions:
        _add_identity(added, "an operator's")
    for added in (sign, install):
        added.add_argument("file", type=existing_file, metavar="FILE")
    for added in (install, rollback, listing):
        _add_clouds(added, "Give several to ask each")
    sign.add_argument("--name", required=True, help="risk, alternet, capt-dr, or a new one")
    sign.add_argument("--version", required=True)
    sign.add_argument("--out", type=Path, required=True, metavar="FILE")
    rollback.add_argument("name", metavar="NAME")
    audit = add_command(commands, "audit", "admin", "verify a cloud's audit log; exit with 1 if it is broken")
    _add_identity(audit, "the cloud's")
    _add_state(audit, "the cloud's")
    audit.add_argument("--since", metavar="HASH", help="that it once ended with, and must still hold")
    audit.add_argument("--show", action="store_true", help="print each entry, as a line of JSON")


def add_nodes(commands: Any) -> None:
    for add in (_add_edge, _add_servers, _add_pki, _add_care):
        add(commands)
