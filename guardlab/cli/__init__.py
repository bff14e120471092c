"""The command line: its flags, and how one job or a sweep is run."""
