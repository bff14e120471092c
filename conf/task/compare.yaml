# Pair two stored runs on the same data: McNemar's test, differences and the rows that flipped.
_target_: guardlab.tasks.compare.Compare
runs: ???  # [A,B], two run folders; differences are B minus A

# Both runs are scored under this command's on_no_verdict. If over max_no_verdict of the rows are unpaired, neither run
#   is called better. mcnemar_chi2 and mcnemar_p have the continuity correction.
# `flipped` lists ids as better or worse or, without labels, as flagged or cleared.
