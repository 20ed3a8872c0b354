"""Carries the emulator's real frames through the channels. The link engine does the reading and writing."""
