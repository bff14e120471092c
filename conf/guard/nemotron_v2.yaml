# Nemotron Safety Guard V2 8B, a LoRA on a gated base: prompt and response harm, with categories.
# Gives: prompt, response, score, categories, policy
_target_: guardlab.guards.generative.GenerativeGuard
model: meta-llama/Llama-3.1-8B-Instruct
adapter: nvidia/llama-3.1-nemoguard-8b-content-safety  # a hub id or a folder, merged at load
adapter_revision: null
template: null  # a file with {prompt} and {response}; null fetches the maker's
format:
  _target_: guardlab.formats.nemotron.NemotronV2
  policy: null  # your own categories, one a line as `Name` or `Name: description`; text or a file
  trailing_spaces: false  # true ends each category line with a space, as v3's model card does
revision: null
mask: null  # a mask.safetensors to apply at load
max_tokens: 8192  # the guard's context, which is shorter than its base's
backend: ${backend}
long_input: ${long_input}

# It writes one list of categories for both turns, which is reported for each harmful part.
# Verified: both prompt hashes, against NVIDIA's file at the pinned commit; the JSON keys, against NVIDIA's parser.
# Not verified: that V2's adapter lies at the top of its repository; the context of 8,192; the model cards' spacing
#   (`trailing_spaces`).
