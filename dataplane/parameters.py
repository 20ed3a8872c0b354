"""What the data plane needs to know about a link, a cell and a slice. Times are in seconds, and rates in bit/s."""

from dataclasses import dataclass

from .capacity_trace import Trace
from .scheduling_policies import Scheduler


@dataclass(frozen=True, kw_only=True)
class SliceParameters:
    """The QoS profile of a slice."""

    priority: int  # The 5QI's priority level. The lowest is served first.
    gfbr: float  # The guaranteed flow bit rate, or 0 if there is none.
    mfbr: float  # The maximum flow bit rate, or infinity if there is none.
    configured_grant: bool  # Whether its UEs may send without a scheduling request.


@dataclass(frozen=True, kw_only=True)
class ChannelParameters:
    """The impairments and the buffer of one direction of a link or a cell."""

    delay: float
    jitter: float  # The delay varies uniformly by this much either way.
    loss: float  # The probability that a frame is lost.
    buffer: float  # The time that a full queue takes to drain at its highest rate.


@dataclass(frozen=True, kw_only=True)
class LinkParameters(ChannelParameters):
    """One direction of a wired link."""

    rate: float


@dataclass(frozen=True, kw_only=True)
class CellParameters(ChannelParameters):
    """The uplink or the downlink of a cell."""

    prbs: int  # The physical resource blocks across the channel's bandwidth.
    symbols: tuple[int, ...]  # The OFDM symbols that each slot of the TDD pattern gives to this direction.
    peak_rates: tuple[float, ...]  # By CQI, the rate of a UE that is alone in the cell, before retransmissions.
    trace: Trace | None  # If there is one, it sets the rate of every UE in place of its CQI.
    bler: float  # The block error rate: the probability that HARQ must send a transport block again.
    request_delay: float  # The time from an idle UE's scheduling request to its grant.
    scheduler: Scheduler
    scheduler_name: str
