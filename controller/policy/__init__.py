"""The controller's decisions on admission, routing, rebalancing and quarantine. Nothing here does I/O."""
