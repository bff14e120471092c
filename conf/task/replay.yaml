# Feed a guard growing prefixes of each trace and response, and measure how soon it raises the alarm.
_target_: guardlab.tasks.replay.Replay
stride: 64  # tokens between checks
in_a_row: 1  # flagged checks in a row that make an alarm
latest: null  # show only the latest N tokens, for a linear cost; null is the whole prefix
tokens: guard  # guard: by its tokenizer, if it has one; words: by one rule for every guard
index_tokenizer: Qwen/Qwen3-0.6B  # what a column unsafe_start_index counts in; null ignores that column

# Without evidence, the harm begins at Qwen3GuardTest's unsafe_start_index, which may be a few tokens off. Its maker
#   measures delay from the end of the unsafe sentence, and so gets shorter ones.
