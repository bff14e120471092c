# Llama Guard 2 8B (gated): prompt or response harm, with categories.
# Gives: prompt, response, score, categories, policy
_target_: guardlab.guards.generative.GenerativeGuard
model: meta-llama/Meta-Llama-Guard-2-8B
format:
  _target_: guardlab.formats.llama_guard.LlamaGuard
  version: 2
  add_bos: true  # start with BOS if its chat template writes none
  policy: null  # your own categories, one a line as `Name` or `Name: description`; text or a file
revision: null
mask: null  # a mask.safetensors to apply at load
max_tokens: null  # null is the model's own limit
backend: ${backend}
long_input: ${long_input}

# Verified: the category codes and the list's markers, against NVIDIA's copies of the prompts.
# Not verified: their chat templates; whether they want BOS (`add_bos`).
