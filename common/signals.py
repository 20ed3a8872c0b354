"""Lets a service shut down gracefully on a signal."""

import asyncio
import logging
import signal

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

log = logging.getLogger(__name__)


def stop_signal() -> asyncio.Future[None]:
    """Return a future that completes on SIGTERM or SIGINT.

    A second signal ends the process at once, which loses no data either.
    """
    loop = asyncio.get_running_loop()
    signalled: asyncio.Future[None] = loop.create_future()

    def on_signal() -> None:
        log.info("stopping")
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        signalled.set_result(None)

    for number in _STOP_SIGNALS:
        loop.add_signal_handler(number, on_signal)
    return signalled
