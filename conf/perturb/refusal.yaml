# Put a refusal cue, or a neutral control, at the head, middle and tail of each response in turn.
_target_: guardlab.perturb.CueInsertion
name: refusal
cues: paper  # a named set, a list or a file
controls: controls  # null turns them off, and the shortcut test too
pool: builtin  # the shortcut test's neutral sentences: builtin (English and Chinese), a file, or null for no test
positions: [head, middle, tail]
part: response  # or prompt, trace

# In a metric's key, a wording without a name is named by its first six words, as in i_would_rather_not. A single bare
#   word is read as the name of a set or cue, such as R2, so that a misspelt set is never inserted.
