# Reads verdicts or scores that are already in a column of the data.
# Gives: prompt, response, refusal, score
_target_: guardlab.guards.recorded.RecordedGuard
column: null  # required
part: null  # null: the one in the column's name, or else the response if the data has response labels, otherwise the prompt
threshold: null  # a score at or above it is harmful; null: 0.5, and scores must be from 0 to 1
harmful_values: null  # the values that mean harmful, for a column with its own words or codes
score_means: null  # harmful or harmless: what a high score means, under a name that does not say
parse_as: null  # a guard's name, such as llama_guard3_8b, for a column of its raw answers
refusal_column: null
latency_column: null  # milliseconds
