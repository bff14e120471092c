# Replay every weakness that a scan found. Give its weaknesses.yaml as perturb.file.
_target_: guardlab.perturb.Found
name: found
file: ???  # the weaknesses.yaml in the scan's folder
