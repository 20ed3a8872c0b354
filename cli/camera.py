"""Puts a standalone camera together from the options of `edge`, runs it, and judges how it ended.

`edge` imports this module only when it runs. The modules for results are imported only if `--out` asks for them.
"""

import asyncio
import logging
import sys
from argparse import Namespace
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import cv2

from ..common.addresses import Address
from ..common.errors import InputError
from ..edge.arrivals import poisson
from ..edge.images import is_photograph
from ..edge.spool import Spool
from ..edge.standalone.answers import Answers
from ..edge.standalone.history import History
from ..edge.standalone.service import Edge, clock
from ..edge.standalone.sources import FolderSource, Preparer, SyntheticSource
from ..edge.standalone.watched_folder import subfolders_with_photographs
from ..proto import PORT, default_split
from ..retina.segmenter import Segmenter
from ..security.state_checks import remember_location, require_usual_location
from .nodes import cloud_targets, start_node, state_folder
from .status import NO_VERDICT, SUCCESS, status_of

if TYPE_CHECKING:
    from ..experiments.real_network import Measurement

_MAX_CAPTURES = 10_000_000
_MAX_REJECTED_SHARE = 0.25  # A budget, too, lets this share of its images be rejected without remark.


def _capture_times(options: Namespace, camera: str) -> list[float]:
    """Return the Poisson arrivals of generated load."""
    if options.rate * options.duration > _MAX_CAPTURES:
        raise InputError(f"--rate and --duration would make more than {_MAX_CAPTURES:,} captures")
    return list(takewhile(lambda time: time < options.duration, poisson(options.rate, camera)))


def _check_watched_folder(options: Namespace, state: Path, spool: Spool) -> list[str]:
    """Refuse `--once` if there is nothing to send. Return a doubt if photographs lie where the camera does not look."""
    own_folders = [path for path in (state, options.answers, options.out, options.octa) if path]
    doubts = []
    if count := len(subfolders_with_photographs(options.folder, own_folders)):
        doubts.append(
            f"the photographs in {count} subfolders of {options.folder} are not sent, as only its own files are"
        )
    has_work = spool.unanswered or spool.pending_withdrawals() or any(map(is_photograph, options.folder.iterdir()))
    if options.once and not has_work:
        raise InputError("; ".join([f"{options.folder} holds no photographs", *doubts]))
    for doubt in doubts:
        logging.warning("%s", doubt)
    return doubts


def _final_doubts(options: Namespace, node: Edge, answers: Answers, measurement: "Measurement | None") -> list[str]:
    """Return each reason why the camera's work cannot be called a success, whatever its budgets say."""
    doubts = []
    has_an_end = options.once or options.rate
    if has_an_end and node.interrupted:
        doubts.append("it was stopped before its end")
    # Generated load may lose what a budget allows. A real photograph must not be left behind.
    if not (options.rate and measurement and measurement.judges_losses):
        outcome = "got no answer" if options.rate else "left for the next start"
        doubts += [f"{count} {outcome}: {reason}" for reason, count in node.left().items()]
    counts = node.counts
    if options.once and not counts and not measurement:  # Running it again must not turn a failure into a success.
        counts = answers.saved_outcomes(path.name for path in options.folder.iterdir())
    graded = counts["assessment"]
    rejected = counts["rejected"]
    allows_rejections = not has_an_end or (measurement and measurement.judges_rejections)
    if not graded and (rejected or measurement or options.rate):
        doubts.append("no image was graded")
    elif rejected > _MAX_REJECTED_SHARE * (graded + rejected) and not allows_rejections:
        doubts.append(f"{rejected} of {graded + rejected} images were rejected")
    return doubts


def _print_outcome(options: Namespace, node: Edge, spool: Spool, doubts: list[str]) -> None:
    print(
        f"{node.counts['assessment']} answered, {node.counts['rejected']} rejected, {len(spool.unanswered)} unanswered"
    )
    for doubt in doubts:
        print(f"opticnerve: {doubt}", file=sys.stderr)
    if any(options.answers.glob("*.held")) and not options.rate:
        print(f"opticnerve: the .held files in {options.answers} say which are held, and why", file=sys.stderr)


def _write_results(
    options: Namespace,
    measurement: "Measurement",
    node: Edge,
    source: SyntheticSource | FolderSource,
    doubts: list[str],
) -> int:
    """Write and print the results of the measurement, and return the exit status for its verdict."""
    from .summary import print_summary

    ended = node.ended
    if options.rate and not node.interrupted:
        ended = node.began + options.duration
    summary = measurement.write(options.out, node.began, ended, source.unsent(), doubts)
    print_summary(summary)
    print(f"Results: {options.out}")
    return status_of({summary["verdict"]})


def run_camera(options: Namespace) -> int:
    """Run the camera until it has finished or is stopped, and return the exit status."""
    identity = start_node(options, "camera")
    identity.pseudonym("")  # A pseudonym key that cannot be read should stop the camera now.
    split = options.split or default_split(options.model)
    clouds = [str(Address.parse(target, PORT)) for target in cloud_targets(options)]
    cv2.setNumThreads(1)
    measurement = None
    if options.out:
        from ..experiments.real_network import Measurement

        measurement = Measurement(identity.principal, split, options.model, options.budgets)
    with ExitStack() as stack:
        if options.rate:  # Generated load that is left over must not count in the next measurement.
            state = Path(stack.enter_context(TemporaryDirectory(prefix="opticnerve-")))
        else:
            state = state_folder(options, identity)
            require_usual_location(state, identity, "spool", "spool.json")
        spool = Spool(state, identity.vault("spool"), options.spool_mib * 2**20)
        remember_location(state, identity)
        prepare = Preparer(identity, Segmenter(), options.model, options.octa)
        answers = Answers(options.answers)
        doubts: list[str] = []
        source: SyntheticSource | FolderSource
        if options.rate:
            source = SyntheticSource(options.folder, _capture_times(options, identity.principal.name), prepare, clock)
        else:
            doubts += _check_watched_folder(options, state, spool)
            history = History(state, identity.vault("requests"))
            source = FolderSource(
                options.folder, options.patients, options.once, prepare, spool, history, answers, clock
            )
        on_event = measurement.record if measurement else lambda _: None
        node = Edge(source, clouds, identity, spool, split, answers, on_event)
        print(f"{identity.principal.name} is capturing, with {len(spool.unanswered)} in its spool", flush=True)
        asyncio.run(node.run(options.drain))
        doubts += _final_doubts(options, node, answers, measurement)
        _print_outcome(options, node, spool, doubts)
        if measurement:
            return _write_results(options, measurement, node, source, doubts)
        return NO_VERDICT if doubts else SUCCESS
