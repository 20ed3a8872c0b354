"""One module for each command, with an `add_options(parser)` and a `run(options)` that returns the exit status.

`parser.COMMANDS` lists them. A module is imported for its options, so it imports its libraries only inside its
functions. That keeps `--help` quick, and lets slim node images lack what only the other commands need.
"""
