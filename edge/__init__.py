"""The camera node, which prepares photographs, spools them, and sends them to a cloud."""

SCENARIO_SPOOL_BYTES = 256 * 2**20  # This is the size of each camera's spool in the emulator and in the twin.
