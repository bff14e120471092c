# Judge one share of a large dataset. +multirun=shards runs them all, and task=merge scores them.
_target_: guardlab.tasks.shard.Shard
index: ???  # from 0 to count - 1
count: 8  # shards in all

# A shard writes shard.json and shard.parquet in place of results, and is not mirrored to W&B.
