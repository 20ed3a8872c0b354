"""The entry point of `opticnerve`, which runs a command and turns its failures into messages and exit statuses."""

import argparse
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from ..common.errors import HostError, InputError
from ..common.outputs import withdraw_test_reports
from .parser import build_parser
from .status import BAD_INPUT, INTERRUPTED, NO_VERDICT

_NOT_POSIX = (
    "this system has no POSIX file locks or namespaces, which the emulator, the nodes and `profile` need. "
    "The twin runs anywhere: add `--backend simulate`. On Windows, the rest runs under WSL."
)


def _withdraw_earlier_verdict(words: Sequence[str]) -> None:
    """Remove an earlier run's test report from `--out`, so that a CI job cannot show it as this run's.

    This comes before the arguments are checked, as a mistake in them also ends the command without a verdict.
    """
    if words[0] in ("run", "validate", "edge"):
        lenient = argparse.ArgumentParser(add_help=False)
        lenient.add_argument("--out", nargs="?", type=Path)
        lenient.add_argument("-h", "--help", action="store_true")
        options, _ = lenient.parse_known_args(words)
        if options.out and not options.help:
            withdraw_test_reports(options.out)


def _fail(status: int, message: object) -> int:
    print(f"opticnerve: {message}", file=sys.stderr)
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command that the arguments name, by default those of the process, and return its exit status."""
    if arguments is None:
        arguments = sys.argv[1:]
    words = arguments or ["--help"]
    _withdraw_earlier_verdict(words)
    options = build_parser(wanted=words).parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name that the locale cannot encode must not end a run.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return int(options.handler(options))
    except KeyboardInterrupt:
        return _fail(INTERRUPTED, "interrupted")
    except InputError as error:
        return _fail(BAD_INPUT, error)
    except HostError as error:
        return _fail(NO_VERDICT, error)
    except BrokenPipeError:  # The reader has gone, as `head` does. Python's last flush must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return NO_VERDICT
    except OSError as error:
        if error.filename:
            return _fail(BAD_INPUT, f"{error.filename}: {error.strerror}")
        return _fail(NO_VERDICT, error)
    except Exception as error:  # Python's own status for this is 1, which would read as a broken budget.
        if isinstance(error, ImportError) and error.name in ("fcntl", "resource"):
            return _fail(NO_VERDICT, _NOT_POSIX)
        if os.environ.get("OPTICNERVE_DEBUG"):
            raise
        return _fail(NO_VERDICT, f"internal error: {error!r}\nSet OPTICNERVE_DEBUG=1 for the traceback.")
    finally:
        gc.freeze()  # Otherwise exiting would wait for a collection of everything that the run made.
