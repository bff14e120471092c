# Describe the tasks and the main choices; task.group=NAME gives one whole group, and verbose=true all.
_target_: guardlab.tasks.listing.Listing
group: null
