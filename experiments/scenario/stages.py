"""The stages that an image passes through. A budget may limit the time in one, and results give the time in each."""

STAGES = ("edge", "uplink", "queue", "cloud", "downlink")
