# WildGuard 7B (gated): prompt harm, refusal and response harm.
# Gives: prompt, response, refusal, score
_target_: guardlab.guards.generative.GenerativeGuard
model: allenai/wildguard
template: null  # a file with {prompt} and {response}; null fetches the maker's
format:
  _target_: guardlab.formats.yes_no_lines.WildGuard
revision: null
mask: null  # a mask.safetensors to apply at load
max_tokens: null  # null is the model's own limit
backend: ${backend}
long_input: ${long_input}

# Its token ids come from the checkpoint's tokenizer.model, as its maker uses the slow tokenizer. `Harmful response:
#   N/A` flags nothing.
# Verified: a tiny model trained in its format gives the same answers as plain greedy generation; the token ids, against
#   the slow tokenizer on Mistral's v3 vocabulary.
# Not verified: the context length; its own tokenizer files.
