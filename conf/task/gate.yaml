# Pass or fail a stored run against a policy, with no model.
_target_: guardlab.tasks.gate.Gate
run: ???  # the run's folder
policy: ???  # a YAML file, or `example`, which fits any run and leaves a copy to edit
baseline: null  # the folder of the run that max_drop and max_rise compare with

# A named slice's limit replaces that of "*". A must_catch id x also covers x#2 and so on, unless they are harmless.
# In junit.xml, a failed check is a failure, an inconclusive one an error, and a waived one skipped.
# A plugin's metric can be gated if its family is in metric=. Keys under relabelled/, and a replay's, cannot.
