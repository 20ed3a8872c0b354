"""The emulator's way in, from outside the sandbox. The heavy imports happen inside it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ...common.errors import HostError
from ...topologies.emulation.host_check import require_host
from ...topologies.emulation.sandbox import Tell, in_sandbox
from ..results.measurements import Preparing, Progress, Run
from ..run_options import Options
from ..scenario.model import Scenario
from .fidelity import judge_fidelity

MAX_NODES = 600  # each takes a namespace, a shell and a pseudo-terminal


def _run(scenario: Scenario, options: Options, scratch: Path, tell: Tell) -> Run:
    from .testbed import Testbed

    testbed = Testbed(scenario, options, scratch)
    from .run_loop import drive  # only now, so that the link engine is forked without gRPC or the models

    return drive(scenario, testbed, tell)


def _shell(scenario: Scenario, options: Options, scratch: Path, _: Tell) -> dict[str, Any]:
    from .testbed import Testbed

    testbed = Testbed(scenario, options, scratch)
    from ...topologies.emulation.prompt import prompt

    testbed.start_clock()
    prompt(testbed.emulation.mininet, partial(testbed.timeline, nodes_run=False))
    testbed.timeline()  # which fails if the controller has
    return judge_fidelity(testbed.emulation.report(), [], {}, [])


def _require_room(scenario: Scenario) -> None:
    nodes = len(scenario.topology.all_switches) + sum(len(names) for _, names, _ in scenario.groups())
    if nodes > MAX_NODES:
        raise HostError(f"the emulator holds at most {MAX_NODES} switches and devices; this scenario has {nodes}")
    require_host()


def emulate(
    scenario: Scenario, options: Options, on_progress: Callable[[Progress | Preparing], None] = lambda _: None
) -> Run:
    _require_room(scenario)
    return in_sandbox(partial(_run, scenario, options), on_progress)


def open_shell(scenario: Scenario, options: Options) -> dict[str, Any]:
    """The Mininet prompt, on standard input and output. Returns the session's fidelity."""
    _require_room(scenario)
    return in_sandbox(partial(_shell, scenario, options))
