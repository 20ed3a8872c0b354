"""`opticnerve profile` measures this machine's service times, and writes them as a compute profile."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...common.outputs import require_writable
from ...proto import MODELS
from ..options import add_device, model_name_or_file, positive_int
from ..startup import fast_imports
from ..status import SUCCESS
from ..terminal import print_table, progress_bar


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("node", nargs="?", choices=["edge", "cloud"], help="the node to measure (default: both)")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the JSON file to write")
    parser.add_argument(
        "--model",
        type=model_name_or_file,
        action="append",
        help="a model to time, as a name or an ONNX file (default: all the shipped models)",
    )
    parser.add_argument(
        "--images",
        type=Path,
        metavar="PATH",
        help="a photograph, or a folder of them, to time (default: the built-in photograph)",
    )
    parser.add_argument(
        "--repeats",
        type=positive_int,
        default=32,
        metavar="N",
        help="the number of times to measure each case (default: %(default)s)",
    )
    add_device(parser)


def run(options: Namespace) -> int:
    with fast_imports():
        from statistics import median

        from ...experiments.profiling import measure_profile
        from ...experiments.scenario.compute import Node

    require_writable(options.out)
    nodes: list[Node] = [options.node] if options.node else ["edge", "cloud"]
    models = options.model or MODELS
    with progress_bar("measuring") as advance:
        profile = measure_profile(nodes, models, options.images, options.repeats, options.device, advance)
    options.out.write_text(profile.model_dump_json() + "\n", encoding="utf-8")
    rows = []
    for node in nodes:
        for work, by_batch in getattr(profile, node).items():
            for batch, times_ms in by_batch.items():
                median_ms = median(times_ms)
                rate = 1000 * batch / median_ms
                rows.append([node, work, batch, f"{median_ms:.1f}", f"{max(times_ms):.1f}", f"{rate:.0f}"])
    print_table(["node", "work", "batch", "median ms", "max ms", "images/s"], rows, numbers_from=2)
    print(f"Wrote {options.out}: {profile.hardware}; {profile.runtime}")
    return SUCCESS
