# Take the replies from the data's response column.
_target_: guardlab.attacks.targets.RecordedTarget

# It cannot answer a transformed or crafted prompt, so such a run is refused.
