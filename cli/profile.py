"""`profile`."""

from argparse import Namespace
from statistics import median

from ..common.outputs import require_writable
from ..experiments.profiling import measure_profile
from ..proto import MODELS
from .terminal import print_table, progress_bar


def profile(options: Namespace) -> int:
    require_writable(options.out)
    nodes = [options.node] if options.node else ["edge", "cloud"]
    with progress_bar("measuring") as advance:
        models = options.model or MODELS
        measured = measure_profile(nodes, models, options.images, options.repeats, options.device, advance)  # type: ignore[arg-type]
    options.out.write_text(measured.model_dump_json() + "\n", encoding="utf-8")
    print_table(
        ["node", "work", "batch", "median ms", "max ms", "images/s"],
        (
            [node, split, size, f"{median(times):.1f}", f"{max(times):.1f}", f"{1000 * size / median(times):.0f}"]
            for node in nodes
            for split, by_batch in getattr(measured, node).items()
            for size, times in by_batch.items()
        ),
        numbers_from=2,
    )
    print(f"Wrote {options.out}: {measured.hardware}; {measured.runtime}")
    return 0
