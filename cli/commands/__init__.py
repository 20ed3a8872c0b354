"""One module for each command, with a `SUMMARY`, an `add_options(parser)`, and a `run(options)` that returns a status.

Every module here is imported to build the parser. Each therefore imports the rest of opticnerve only inside its
functions, which keeps `--help` quick and lets slim node images lack the other commands' libraries.
"""
