"""The twin of the emulator. SimPy runs its cameras, clouds and controller, and the data plane carries its packets."""
