"""Turns the links, cells and slices of a scenario into the parameters that the data plane takes."""

import math

from ..dataplane.parameters import CellParameters, LinkParameters, SliceParameters
from ..dataplane.scheduling_policies import SCHEDULERS
from . import radio
from .schema import Cell, LinkSpec, Slice


def slice_parameters(spec: Slice) -> SliceParameters:
    return SliceParameters(
        priority=spec.quality.priority,
        gfbr=spec.guaranteed,
        mfbr=spec.limit or math.inf,
        configured_grant=spec.low_latency,
    )


def link_parameters(spec: LinkSpec) -> LinkParameters:
    return LinkParameters(delay=spec.delay, jitter=spec.jitter, loss=spec.loss, buffer=spec.buffer, rate=spec.rate)


def cell_parameters(cell: Cell, direction: radio.Direction) -> CellParameters:
    return CellParameters(
        delay=cell.delay,
        jitter=cell.jitter,
        loss=cell.loss,
        buffer=cell.buffer,
        prbs=radio.prbs(cell.bandwidth),
        symbols=tuple(radio.symbols(direction, cell.tdd)),
        peak_rates=cell.peak_rates(direction),
        trace=cell.rate_traces.get(direction),
        bler=cell.bler(direction),
        request_delay=cell.request_delay if direction == "U" else 0,
        scheduler=SCHEDULERS[cell.scheduler],
        scheduler_name=cell.scheduler,
    )
