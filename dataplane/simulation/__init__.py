"""Carries the twin's simulated packets from device to device, through the channels that the emulator also uses."""
