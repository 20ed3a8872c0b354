"""Packets, queues, slice shaping, wired links and the MAC scheduler. Nothing here does I/O or reads a clock."""
