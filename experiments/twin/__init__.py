"""The SimPy twin of the emulator. It moves TCP's flights and streams as a fluid, and never a packet."""
