"""What the readers of capacity traces have in common."""

Steps = list[tuple[float, float]]  # The length in seconds of each step, and its rate in bit/s or its CQI.


class NoCapacityError(ValueError):
    """The file is readable, but it is not a record of uplink capacity."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"it holds no uplink capacity over time: {reason}")
