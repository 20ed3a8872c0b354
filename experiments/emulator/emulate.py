"""The emulator's entry points, which are called from outside the sandbox. The slow imports happen inside it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from ...common.errors import HostError
from ...topologies.emulation.host_check import require_host
from ...topologies.emulation.sandbox import Notify, in_sandbox
from ..results.measurements import PrecomputeProgress, Progress, Run
from ..results.schema import Fidelity
from ..run_options import RunOptions
from ..scenario.model import Scenario
from .fidelity import judge_fidelity

MAX_NODES = 600  # Each takes a namespace, a shell and a pseudo-terminal.


def _run(scenario: Scenario, options: RunOptions, scratch: Path, notify: Notify) -> Run:
    from .testbed import Testbed

    testbed = Testbed(scenario, options, scratch)
    # This comes only now, so that the link engine is forked without gRPC or the models.
    from .run_loop import run_scenario

    return run_scenario(scenario, testbed, notify)


def _shell(scenario: Scenario, options: RunOptions, scratch: Path, _: Notify) -> Fidelity:
    from .testbed import Testbed

    testbed = Testbed(scenario, options, scratch, is_shell=True)
    from ...topologies.emulation.prompt import prompt

    testbed.start_clock()
    prompt(testbed.emulation.mininet, partial(testbed.timeline, nodes_run=False))
    testbed.timeline()  # This raises an error if the controller has failed.
    return judge_fidelity(testbed.emulation.report(), [], {}, [])


def _check_can_emulate(scenario: Scenario) -> None:
    nodes = len(scenario.topology.all_switches) + sum(len(names) for _, names, _ in scenario.groups())
    if nodes > MAX_NODES:
        raise HostError(f"the emulator holds at most {MAX_NODES} switches and devices; this scenario has {nodes}")
    require_host()


def emulate(
    scenario: Scenario,
    options: RunOptions,
    on_progress: Callable[[Progress | PrecomputeProgress], None] = lambda _: None,
) -> Run:
    """Run a scenario with real packets, and return its measurements."""
    _check_can_emulate(scenario)
    return in_sandbox(partial(_run, scenario, options), on_progress)


def open_shell(scenario: Scenario, options: RunOptions) -> Fidelity:
    """Run the Mininet prompt on standard input and output, and return the session's fidelity."""
    _check_can_emulate(scenario)
    return in_sandbox(partial(_shell, scenario, options))
