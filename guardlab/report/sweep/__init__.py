"""`task=report`: stored runs as one page, with tables and figures. `contents.charts_of` gives the figures alone."""
