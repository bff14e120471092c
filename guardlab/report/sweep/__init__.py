"""`task=report`: stored runs as one page, with tables and figures."""
