"""A standalone cloud on loopback: over gRPC beside its model alone, and through the commands that use it."""

import re
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

from harness import COMMAND, cost, folder_of, header, photograph, row

from opticnerve.cloud.catalogue import catalogue_for
from opticnerve.edge.splits import submission_for
from opticnerve.proto import channels
from opticnerve.proto import wire_pb2 as wire
from opticnerve.proto.wire_pb2_grpc import ScreeningStub
from opticnerve.security.identity import Identity

NUMBERS = count()


def median_ms(step):
    def once():
        began = time.perf_counter()
        step()
        return time.perf_counter() - began

    return f"{1000 * statistics.median(once() for _ in range(25)):.1f}"


def over_grpc(address, folder):
    catalogue = catalogue_for("risk")
    header("`Submit`", "kB", "Median ms", "The model alone, ms", "A second, from 8 callers")
    with channels.open_blocking_channel(address, Identity(folder / "pki/camera")) as channel:

        def submit(submission):
            answer = ScreeningStub(channel).Submit(wire.Request(id=next(NUMBERS), submission=submission))
            assert answer.HasField("assessment"), answer

        for split, size in (("segment", (1108, 739)), ("raw", (1108, 739)), ("raw", (3504, 2336))):
            sent = submission_for(photograph(folder / "eye.jpg", *size).read_bytes(), split, catalogue.segmenter)
            times = median_ms(partial(submit, sent)), median_ms(partial(catalogue, [sent]))
            began = time.perf_counter()
            with ThreadPoolExecutor(8) as callers:
                rate = len(list(callers.map(submit, [sent] * 64))) / (time.perf_counter() - began)
            row(f"`{split}`", f"{sent.ByteSize() / 1000:,.0f}", *times, f"{rate:.1f}")


def by_command(address, folder):
    run = partial(cost, cwd=folder)
    header("Command", "Input", "Seconds")
    for size in (20, 200):
        photographs = folder_of(folder / str(size), size)
        own = run("edge", photographs, "--once", "--identity", "pki/camera", "--cloud", address, "--drain", "60s")
        row("`edge --once`", f"{size} photographs", f"{own.seconds:.1f}")
    records = f"{next(NUMBERS) + len(list(folder.glob('answers/*')))} records"
    for name, words in (
        ("records read", ("--identity", "pki/clinician", "--cloud", address)),
        ("audit", ("--identity", "pki/cloud")),
        ("records erase", ("--older-than", "0s", "--yes", "--identity", "pki/clinician", "--cloud", address)),
    ):
        row(f"`{name}`", records, f"{run(*name.split(), *words).seconds:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        cost("pki", "init", cwd=scratch)
        for role in ("cloud", "camera", "clinician"):
            cost("pki", "issue", role, "--role", role, cwd=scratch)
        serve = [COMMAND, "cloud", "--identity", "pki/cloud", "--listen", "0", "--metrics", "off"]
        with subprocess.Popen(serve, cwd=scratch, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as cloud:
            try:
                listening = re.search(rb"127\.0\.0\.1:\d+", cloud.stdout.readline())[0].decode()
                over_grpc(listening, Path(scratch))
                by_command(listening, Path(scratch))
            finally:
                cloud.terminate()
