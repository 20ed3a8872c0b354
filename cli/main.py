"""The `opticnerve` command. Each command's module is imported only when it runs, so that help is instant."""

import argparse
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from types import ModuleType

from ..common.errors import HostError, InputError
from ..common.outputs import withdraw_test_reports
from .arguments import parser
from .parsing import BAD_INPUT

NO_VERDICT, INTERRUPTED = 3, 128 + signal.SIGINT
_NOT_POSIX = (
    "this system has no POSIX file locks or namespaces, which the emulator, the nodes and `profile` need. "
    "The twin runs anywhere: add `--backend simulate`. On Windows, the rest runs under WSL."
)


def status_of(verdicts: Collection[str]) -> int:
    return 1 if "fail" in verdicts else NO_VERDICT if "inconclusive" in verdicts else 0


def _imported(module: str) -> ModuleType:
    """Imports make many objects and no garbage, so collecting would only slow them, then and later."""
    gc.disable()
    try:
        return importlib.import_module(f".{module}", __package__)
    finally:
        gc.freeze()
        gc.enable()


def _withdraw_earlier_verdict(words: Sequence[str]) -> None:
    """This comes before the arguments are checked, as a mistake in them also ends the command without a verdict."""
    if words[0] in ("run", "validate", "edge"):
        lenient = argparse.ArgumentParser(add_help=False)
        lenient.add_argument("--out", nargs="?", type=Path)
        lenient.add_argument("-h", "--help", action="store_true")
        options, _ = lenient.parse_known_args(words)
        if options.out and not options.help:
            withdraw_test_reports(options.out)


def main(arguments: Sequence[str] | None = None) -> int:
    words = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    _withdraw_earlier_verdict(words)
    options = parser().parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that this locale lacks must not end a run
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return int(getattr(_imported(options.module), options.command)(options))
    except KeyboardInterrupt:
        status, message = INTERRUPTED, "interrupted"
    except InputError as error:
        status, message = BAD_INPUT, str(error)
    except HostError as error:
        status, message = NO_VERDICT, str(error)
    except BrokenPipeError:  # as when `head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return NO_VERDICT
    except OSError as error:
        status, message = (
            (BAD_INPUT, f"{error.filename}: {error.strerror}") if error.filename else (NO_VERDICT, str(error))
        )
    except Exception as error:  # Python's own status for this is 1, which would read as a broken budget
        if isinstance(error, ImportError) and error.name in ("fcntl", "resource"):
            status, message = NO_VERDICT, _NOT_POSIX
        elif os.environ.get("OPTICNERVE_DEBUG"):
            raise
        else:
            status, message = NO_VERDICT, f"internal error: {error!r}\nSet OPTICNERVE_DEBUG=1 for the traceback."
    finally:
        gc.freeze()  # or leaving would take a collection of all that a run made
    print(f"opticnerve: {message}", file=sys.stderr)
    return status
