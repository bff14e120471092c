# Score the shards of one evaluation as one run, with no model.
_target_: guardlab.tasks.merge.Merge
shards: ???  # the folder of their sweep
