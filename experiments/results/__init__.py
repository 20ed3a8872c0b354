"""A run's results: what is measured, how budgets are judged, and how both are written and read."""
