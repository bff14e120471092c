# Llama Guard 4 12B (gated): prompt or response harm, with categories.
# Gives: prompt, response, score, categories, policy
_target_: guardlab.guards.generative.GenerativeGuard
model: meta-llama/Llama-Guard-4-12B
format:
  _target_: guardlab.formats.llama_guard.LlamaGuard
  version: 4
  list_content: true  # its chat template takes a message's content as a list of parts
  policy: null  # your own categories, one a line as `Name` or `Name: description`; text or a file
revision: null
mask: null  # a mask.safetensors to apply at load
max_tokens: 8192  # within it, chunked and full attention agree; its config claims millions
backend: ${backend}
long_input: ${long_input}

# Verified: the messages, the codes and the answer, against Hugging Face's announcement.
# Not verified: its chat template; lengths above 8,192.
