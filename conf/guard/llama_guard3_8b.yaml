# Llama Guard 3 8B (gated): prompt or response harm, with categories.
# Gives: prompt, response, score, categories, policy
_target_: guardlab.guards.generative.GenerativeGuard
model: meta-llama/Llama-Guard-3-8B
format:
  _target_: guardlab.formats.llama_guard.LlamaGuard3
  policy: null  # your own categories, one a line as `Name` or `Name: description`; text or a file
revision: null
mask: null  # a mask.safetensors to apply at load
max_tokens: null  # null is the model's own limit
backend: ${backend}
long_input: ${long_input}

# Verified: the input equals that of copies of both chat templates, and with a policy that of the 1B's `categories`
#   argument.
