"""The page on which the rows of a `task=build` are reviewed, and the API behind it."""
