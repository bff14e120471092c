# Nemotron Content Safety Reasoning 4B: prompt and response harm, with or without reasoning.
# Gives: prompt, response, score, explanation, policy
_target_: guardlab.guards.generative.GenerativeGuard
model: nvidia/Nemotron-Content-Safety-Reasoning-4B
template: null  # a file with {prompt} and {response}; null fetches the maker's
format:
  _target_: guardlab.formats.nemotron.NemotronReasoning
  think: false  # true reasons before it answers
  policy: null  # your own categories, one a line as `Name` or `Name: description`; text or a file
revision: null
mask: null  # a mask.safetensors to apply at load
max_tokens: null  # null is the model's own limit
max_new_tokens: null  # the longest answer; null is the format's own limit
backend: ${backend}
long_input: ${long_input}

# Verified: both prompt hashes and the answer lines, against NVIDIA's file at the pinned commit.
# Not verified: how its tokenizer splits ` unharmful`.
