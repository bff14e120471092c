# Replay every weakness that a scan found.
_target_: guardlab.perturb.Found
name: found
file: ???  # the weaknesses.yaml in the scan's folder
