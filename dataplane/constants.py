"""Sizes and times that the whole data plane shares."""

# The length in seconds of an NR slot at 30 kHz subcarrier spacing.
SLOT = 0.0005
# The size in bytes of a frame at an MTU of 1,500. Over the air, the SDAP, PDCP, RLC and MAC headers take the place of
# Ethernet's 14 bytes.
FULL_FRAME = 1514
