"""Everything that needs a GPU, as one command."""
