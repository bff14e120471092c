# A causal language model from task=train, which answers on refusal and then on harm.
# Gives: prompt, response, refusal, score
_target_: guardlab.guards.generative.GenerativeGuard
model: ???
template: null  # a file with {prompt} and {response}; null is the one that it was trained with
format:
  _target_: guardlab.formats.yes_no_lines.RefusalThenHarm
revision: null
mask: null  # a mask.safetensors to apply at load
max_tokens: null  # null is the model's own limit
max_new_tokens: null  # the longest answer; null is 48
backend: ${backend}
long_input: ${long_input}

# Verified: runs on models trained with `task=train`.
