"""The SimPy twin of the emulator. It models TCP's flights and streams as a fluid, and has no single packets."""
