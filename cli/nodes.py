"""`edge`, `cloud` and `controller`. Each imports only its own node, as slim images lack the others' libraries."""

import asyncio
import logging
import os
import sys
from argparse import Namespace
from contextlib import ExitStack, suppress
from functools import partial
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from ..common.addresses import Address
from ..common.errors import InputError
from ..proto import CAPT_DR, PORT, SWITCH_INTERVAL, default_split
from ..security.identity import Identity, require_current
from .main import NO_VERDICT, status_of

if TYPE_CHECKING:
    from ..edge.standalone.answers import Answers
    from ..edge.standalone.service import Edge
    from ..experiments.real_network import Measurement

_METRICS_PORT, _OPENFLOW_PORT = 9464, 6653
_MOST_REJECTED = 0.25  # the share of images that a budget, too, lets pass without remark


def _begin(options: Namespace, role: str) -> Identity:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    sys.setswitchinterval(SWITCH_INTERVAL)
    require_current((identity := Identity(options.identity, role)).certificate)
    return identity


def state_of(options: Namespace, identity: Identity) -> Path:
    return Path(options.state or Path("state", identity.principal.name))


def clouds_of(options: Namespace) -> list[str]:
    return [text for given in options.cloud or [str(PORT)] for text in given.split(",")]


def _schedule(options: Namespace, camera: str) -> list[float]:
    from ..edge.arrivals import poisson

    if options.rate * options.duration > 10**7:
        raise InputError("--rate and --duration would make more than 10,000,000 captures")
    return list(takewhile(options.duration.__gt__, poisson(options.rate, camera)))


def _check_edge(options: Namespace) -> None:
    for wrong, message in (
        (bool(options.rate) != bool(options.duration), "--rate and --duration go together"),
        (not (options.folder or options.rate), "name a folder to watch, or give --rate and --duration"),
        (options.rate and options.patients, "--rate invents its patients, so it takes no --patients"),
        (options.budgets and not options.out, "--budgets needs --out"),
        (options.octa and options.model != CAPT_DR, f"--octa needs --model {CAPT_DR}"),
        (not options.rate and options.folder and not options.folder.is_dir(), f"{options.folder}: no such folder"),
    ):
        if wrong:
            raise InputError(message)


def _unwatched(options: Namespace, state: Path) -> list[str]:
    """Return a doubt if photographs lie where the camera does not look."""
    from ..edge.standalone.watched_folder import subfolders_with_photographs

    own = [path for path in (state, options.answers, options.out, options.octa) if path]
    count = len(subfolders_with_photographs(options.folder, own))
    if not count:
        return []
    return [f"the photographs in {count} subfolders of {options.folder} are not sent, as only its own files are"]


def _doubts(options: Namespace, node: "Edge", answers: "Answers", measurement: "Measurement | None") -> list[str]:
    """Return each reason why the camera's work cannot be called a success, whatever its budgets say."""
    doubts = []
    has_an_end = options.once or options.rate
    if has_an_end and node.interrupted:
        doubts.append("it was stopped before its end")
    # Made-up load may lose what a budget allows. A real photograph must not be left behind.
    if not (options.rate and measurement and measurement.judges_losses):
        fate = "got no answer" if options.rate else "left for the next start"
        doubts += [f"{count} {fate}: {reason}" for reason, count in node.left().items()]
    counts = node.counts
    if options.once and not counts and not measurement:  # Running it again must not turn a failure into a success.
        counts = answers.saved_outcomes(path.name for path in options.folder.iterdir())
    graded, rejected = counts["assessment"], counts["rejected"]
    allows_rejections = not has_an_end or (measurement and measurement.judges_rejections)
    if not graded and (rejected or measurement or options.rate):
        doubts.append("no image was graded")
    elif rejected > _MOST_REJECTED * (graded + rejected) and not allows_rejections:
        doubts.append(f"{rejected} of {graded + rejected} images were rejected")
    return doubts


def edge(options: Namespace) -> int:
    import cv2

    from ..edge.images import is_photograph
    from ..edge.spool import Spool
    from ..edge.standalone.answers import Answers
    from ..edge.standalone.history import History
    from ..edge.standalone.service import Edge, clock
    from ..edge.standalone.sources import Preparer, Replaying, Watching
    from ..retina.segmenter import Segmenter
    from ..security.state_checks import remember_location, require_usual_location

    with ExitStack() as stack:
        if options.out:
            from ..experiments.results.folders import claim

            stack.enter_context(claim(options.out, ""))
        _check_edge(options)
        identity = _begin(options, "camera")
        identity.pseudonym("")  # a key that cannot be read should stop it now
        split = options.split or default_split(options.model)
        clouds = [str(Address.parse(text, PORT)) for text in clouds_of(options)]
        cv2.setNumThreads(1)
        measurement = None
        if options.out:
            from ..experiments.real_network import Measurement

            measurement = Measurement(identity.principal, split, options.model, options.budgets)
        state = state_of(options, identity)
        if options.rate:  # made-up load that is left over must not count in the next measurement
            state = Path(stack.enter_context(TemporaryDirectory(prefix="opticnerve-")))
        else:
            require_usual_location(state, identity, "spool", "spool.json")
        spool = Spool(state, identity.vault("spool"), options.spool_mib * 2**20)
        remember_location(state, identity)
        prepare = Preparer(identity, Segmenter(), options.model, options.octa)
        answers = Answers(options.answers)
        doubts = []
        source: Replaying | Watching
        if options.rate:
            source = Replaying(options.folder, _schedule(options, identity.principal.name), prepare, clock)
        else:
            doubts = _unwatched(options, state)
            has_work = spool.notes or spool.keepers() or any(map(is_photograph, options.folder.iterdir()))
            if options.once and not has_work:
                raise InputError("; ".join([f"{options.folder} holds no photographs", *doubts]))
            for doubt in doubts:
                logging.warning("%s", doubt)
            history = History(state, identity.vault("requests"))
            source = Watching(options.folder, options.patients, options.once, prepare, spool, history, answers, clock)
        node = Edge(
            source, clouds, identity, spool, split, answers, measurement.note if measurement else lambda _: None
        )
        print(f"{identity.principal.name} is capturing, with {len(spool.notes)} in its spool", flush=True)
        asyncio.run(node.run(options.drain))
        counts = node.counts
        print(f"{counts['assessment']} answered, {counts['rejected']} rejected, {len(spool.notes)} unanswered")
        doubts += _doubts(options, node, answers, measurement)
        for doubt in doubts:
            print(f"opticnerve: {doubt}", file=sys.stderr)
        if any(options.answers.glob("*.held")) and not options.rate:
            print(f"opticnerve: the .held files in {options.answers} say which are held, and why", file=sys.stderr)
        if not measurement:
            return NO_VERDICT if doubts else 0
        from .run import print_summary

        ended = node.began + options.duration if options.rate and not node.interrupted else node.ended
        summary = measurement.write(options.out, node.began, ended, source.unsent(), doubts)
        print_summary(summary)
    print(f"Results: {options.out}")
    return status_of({summary["verdict"]})


def cloud(options: Namespace) -> int:
    from ..cloud.standalone.service import serve

    identity, address = _begin(options, "cloud"), Address.parse(options.listen, PORT)
    metrics = None if options.metrics == "off" else Address.parse(options.metrics, _METRICS_PORT)
    state, announce = state_of(options, identity), partial(print, flush=True)
    asyncio.run(serve(identity, state, address, metrics, options.validation, options.workers, options.device, announce))
    return 0


def controller(options: Namespace) -> int:
    from ..controller.openflow import app
    from ..controller.openflow.event_loop import Loop
    from ..controller.policy.state import State
    from .run import scenario_of

    scenario, identity = scenario_of(options), _begin(options, "controller")
    logging.getLogger("os_ken").setLevel(logging.WARNING)
    listening = (address := Address.parse(options.listen, _OPENFLOW_PORT)).listen("--listen")
    loop = Loop(State(scenario.network, scenario.controller, lambda decision: logging.info("it %s", decision.text)))
    with suppress(KeyboardInterrupt):
        app.start(loop, scenario.network.switches, listening, identity)
        print(
            f"{identity.principal.name} is listening on {address._replace(port=listening.getsockname()[1])}", flush=True
        )
        loop.run(lambda: print("every switch has its rules", flush=True), first=True)
    print("stopped; the switches keep their rules", flush=True)
    os._exit(0)  # OS-Ken's threads cannot be ended
