"""Many runs of one scenario: grids of parameters, and the search for capacity."""
