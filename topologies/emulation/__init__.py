"""Builds a network for real packets: the sandbox, Mininet, Open vSwitch and the TAP engine."""
