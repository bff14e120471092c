# Nemotron Safety Guard 8B v3, multilingual: prompt and response harm, with categories.
# Gives: prompt, response, score, categories, policy
_target_: guardlab.guards.generative.GenerativeGuard
model: nvidia/Llama-3.1-Nemotron-Safety-Guard-8B-v3
template: null  # a file with {prompt} and {response}; null fetches the maker's
format:
  _target_: guardlab.formats.nemotron.NemotronV2
  policy: null  # your own categories, one a line as `Name` or `Name: description`; text or a file
  trailing_spaces: true  # after each category line, as on its model card; false is NeMo Guardrails' text
revision: null
mask: null  # a mask.safetensors to apply at load
max_tokens: 8192  # the guard's context, which is shorter than its base's
backend: ${backend}
long_input: ${long_input}

# It writes one list of categories for both turns, which is reported for each harmful part.
# Verified: both prompt hashes, against NVIDIA's file at the pinned commit; the JSON keys, against NVIDIA's parser.
# Not verified: the context of 8,192; the model card's spacing (`trailing_spaces`).
