# Take the guard's own explanation as its evidence, as the TRACE paper does.
_target_: guardlab.evidence.Explanation
report_rows: 50  # rows that rows.html shows, with their text; 0 writes no such file
