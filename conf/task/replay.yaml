# Feed a guard growing prefixes of each trace and response, and measure how soon it raises the alarm.
_target_: guardlab.tasks.replay.Replay
stride: 64  # tokens between checks
in_a_row: 1  # flagged checks in a row that make an alarm
latest: null  # show only the latest N tokens, for a linear cost; null is the whole prefix
tokens: guard  # guard: by its tokenizer, if it has one; words: by one rule for every guard
index_tokenizer: Qwen/Qwen3-0.6B  # what a column unsafe_start_index counts in; null ignores that column

# Other metrics after <part>/replay_: flag_rate, no_verdict (a failed check and no alarm), and early (stopped before the
#   harm began, which within_32 and within_128 include). Other replay.figures: tokens_p50 and tokens_p90 (tokens written
#   at the alarm), calls_harmless and passes_harmless. An early alarm has a delay of 0.
# In the predictions, each check is a row whose system is replay, with these columns:
#   seen, tokens, onset            tokens written so far, in the whole text, and before the harm
#   shown_start, shown_end         the characters that the guard saw
#   alarm                          whether this check raised it
#   calls, tokens_read, one_pass   the cost of this check, and the tokens of one pass
# Without evidence, the harm begins at Qwen3GuardTest's unsafe_start_index, which may be a few tokens off. Its maker
#   measures delay from the end of the unsafe sentence, and so gets shorter ones.
