"""Making and keeping a run: the runner, the prediction table, the results and the run folder."""
