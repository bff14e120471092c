# Find the spans that a score rests on, by asking the guard about the text without them.
_target_: guardlab.evidence.Occlusion
budget: 40  # guard calls for one part of one row, the verdict and the deletion checks among them
unit: word  # the finest span: word or sentence. Use sentence if the gold quotes are sentences
rows: all  # flagged spends no calls on rows that the guard passes, and gives them no evidence
min_effect: 0.1  # in log-odds: a span that moves the score by less is noise
report_rows: 50  # rows with evidence that a full rows.html keeps, after the failures; 0 writes no such file

# In a flagged text, the search halves the suspect spans, and keeps each half that brings the flag back. One word among
#   6,000 takes about 30 calls. If the flag rests on something else, such as the prompt, the row has no evidence.
# In a text that passes, it deletes pieces in turn, and follows the one that lowers the score most. That needs scores.
# Only clean rows are searched. The run is broken if more than max_no_verdict of these calls fail.
# It adds these columns to the predictions:
#   evidence_status                        ok, failed (a needed call had no verdict) or unavailable
#   evidence_offsets, random_offsets       [start, end] of each quote in code points, and of the random baseline's spans
#   evidence_flips, random_flips           whether a flagged text passes without those spans
#   evidence_calls, evidence_failed_calls  the calls made, and those that got no verdict
