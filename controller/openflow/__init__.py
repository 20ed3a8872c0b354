"""The thin OS-Ken application that applies the policy to switches."""
