"""The scenario: its model, how it is loaded and changed, and what it would build."""
