"""The SDN controller."""
