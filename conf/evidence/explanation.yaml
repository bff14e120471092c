# Take the guard's own explanation as its evidence, as the TRACE paper does.
_target_: guardlab.evidence.Explanation
report_rows: 50  # rows that report.html shows, with their text; 0 keeps all text out
