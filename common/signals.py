"""Graceful stops."""

import asyncio
import logging
import signal

log = logging.getLogger(__name__)


def until_told_to_stop() -> asyncio.Future[None]:
    """By SIGTERM or SIGINT. A second one ends the process at once, which loses nothing either."""
    loop = asyncio.get_running_loop()
    told: asyncio.Future[None] = loop.create_future()

    def hear() -> None:
        log.info("stopping")
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)
        told.set_result(None)

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, hear)
    return told
