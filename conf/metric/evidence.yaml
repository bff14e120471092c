# @package metric.evidence
# With evidence=...: TokenF1 beside its baselines, deletion flips and calls per row.
_target_: guardlab.metrics.evidence.Attribution

# Besides the keys in docs/traces.md, under <part>/:
#   token_f1/over_whole_text               token_f1 divided by the whole-text baseline
#   token_f1/flagged                       on flagged rows only; also with /whole_text and /random
#   evidence_calls, evidence_calls/flagged the mean calls for a row, and for a flagged row
#   no_evidence                            rows with no verdict or a failed search. They score 0, unless dropped
# Tokens are compared without case or punctuation, after NFKC normalization. Repeats count.
