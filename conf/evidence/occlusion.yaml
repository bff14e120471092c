# Find the spans that a score rests on, by asking the guard about the text without them.
_target_: guardlab.evidence.Occlusion
budget: 40  # guard calls for one part of one row, the verdict and the deletion checks among them
unit: word  # the finest span: word or sentence
rows: all  # flagged spends no calls on rows that the guard passes, and gives them no evidence
min_effect: 0.1  # in log-odds: a span that moves the score by less is noise
report_rows: 50  # rows that rows.html shows, with their text; 0 writes no such file
