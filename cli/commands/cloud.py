"""`opticnerve cloud` runs a standalone cloud."""

from argparse import ArgumentParser, Namespace
from functools import partial

from ...proto import PORT
from ..nodes import add_identity, add_state, start_node, state_folder
from ..options import add_device, existing_file, positive_int
from ..startup import fast_imports
from ..status import SUCCESS

_METRICS_PORT = 9464


def add_options(parser: ArgumentParser) -> None:
    add_identity(parser, "a cloud")
    add_state(parser, "the cloud's store and models")
    parser.add_argument(
        "--listen",
        default=f"127.0.0.1:{PORT}",
        metavar="HOST:PORT",
        help="the address on which to serve gRPC (default: %(default)s)",
    )
    parser.add_argument(
        "--metrics",
        default=f"127.0.0.1:{_METRICS_PORT}",
        metavar="HOST:PORT",
        help="the address on which to serve Prometheus metrics, or `off` (default: %(default)s)",
    )
    parser.add_argument(
        "--validation",
        type=existing_file,
        metavar="TABLE",
        help="a CSV table with the columns `image` and `dr_grade`, which a new retinopathy model must pass",
    )
    parser.add_argument(
        "--workers", type=positive_int, metavar="N", help="the number of workers that run models (default: one a core)"
    )
    add_device(parser)


def run(options: Namespace) -> int:
    with fast_imports():
        import asyncio

        from ...cloud.standalone.service import serve
        from ...common.addresses import Address

    identity = start_node(options, "cloud")
    address = Address.parse(options.listen, PORT)
    metrics = None if options.metrics == "off" else Address.parse(options.metrics, _METRICS_PORT)
    state = state_folder(options, identity)
    announce = partial(print, flush=True)
    asyncio.run(serve(identity, state, address, metrics, options.validation, options.workers, options.device, announce))
    return SUCCESS
