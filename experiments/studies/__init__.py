"""Built-in studies: a question each, and the runs that answer it."""
