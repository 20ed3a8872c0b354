"""`opticnerve doctor` checks whether this host can run the emulator."""

from argparse import ArgumentParser, Namespace

from ..interpreted import COMPILER_FIX, why_interpreted
from ..startup import fast_imports
from ..status import NO_VERDICT, SUCCESS


def add_options(parser: ArgumentParser) -> None:
    """Add nothing, as the command has no options."""


def run(options: Namespace) -> int:
    if problem := why_interpreted():
        print(f"{'note':8}compiled data plane: {problem}")
        print(f"{'':8}Fix: {COMPILER_FIX}")
    else:
        print(f"{'ok':8}compiled data plane")
    with fast_imports():
        from ...experiments import emulator  # noqa: F401 - Importing it refuses any system but Linux.
        from ...topologies.emulation.host_check import examine_host

    findings = list(examine_host())
    for finding in findings:
        if finding.problem:
            state = "MISSING" if finding.essential else "note"
            print(f"{state:8}{finding.subject}: {finding.problem}")
            print(f"{'':8}Fix: {finding.fix}")
        else:
            print(f"{'ok':8}{finding.subject}")
    if any(finding.problem and finding.essential for finding in findings):
        print("This host cannot run the emulator.")
        print("The twin needs none of this: add `--backend simulate`.")
        return NO_VERDICT
    print("This host can run the emulator.")
    return SUCCESS
