"""The findings and tables of a run's report, in one module for each subject."""
