# List the tasks and the main choices; task.group=NAME describes one group, and verbose=true all.
_target_: guardlab.tasks.listing.Listing
group: null
