# Fetch the guard, its prompt text, the datasets and an attack's models, for a machine that will be offline.
_target_: guardlab.tasks.download.Download
index_tokenizer: Qwen/Qwen3-0.6B  # that of task=replay, fetched only for data with unsafe_start_index; null skips it
