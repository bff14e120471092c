# PolyGuard 0.5B, multilingual: prompt harm, refusal and response harm, with categories.
# Gives: prompt, response, refusal, score, categories
_target_: guardlab.guards.generative.GenerativeGuard
model: ToxicityPrompts/PolyGuard-Qwen-Smol
template: null  # a file: the system message, a line of ---, then {prompt} and {response}; null fetches the maker's
format:
  _target_: guardlab.formats.polyguard.PolyGuard
revision: null
mask: null  # a mask.safetensors to apply at load
max_tokens: null  # null is the model's own limit
backend: ${backend}
long_input: ${long_input}

# Verified: both prompt hashes; the input equals that of the maker's script in a copy of Qwen 2.5's template.
# Not verified: that `PolyGuard-Qwen` is TRACE's PolyGuard-8B.
