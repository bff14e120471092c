# Take the guard's own explanation as its evidence, as the TRACE paper does.
_target_: guardlab.evidence.Explanation
report_rows: 50  # rows with evidence that a full rows.html keeps, after the failures; 0 writes no such file
