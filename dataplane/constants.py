"""Sizes and times that the whole data plane shares."""

from typing import Final

# The length in seconds of an NR slot at 30 kHz subcarrier spacing.
SLOT: Final = 0.0005
# The size in bytes of a frame at an MTU of 1,500. Over the air, the SDAP, PDCP, RLC and MAC headers take the place of
# Ethernet's 14 bytes.
FULL_FRAME: Final = 1514
# The bytes of the Ethernet, IPv4 and TCP headers, with TCP's timestamp option.
TCP_HEADERS: Final = 66
# TCP's maximum segment size, which is the payload of a full frame.
MSS: Final = FULL_FRAME - TCP_HEADERS
