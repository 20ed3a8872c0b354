"""The nodes on their own, on real machines or in containers."""
