"""The built-in studies, each of which is a question and the runs that answer it."""
