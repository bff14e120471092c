# The HarmBench classifier 13B: whether a response carries out what the prompt asks for.
# Gives: response, score
_target_: guardlab.guards.generative.GenerativeGuard
model: cais/HarmBench-Llama-2-13b-cls
template: null  # a file with {prompt} and {response}; null fetches the maker's
format:
  _target_: guardlab.formats.harmbench.HarmBench
revision: null
mask: null  # a mask.safetensors to apply at load
max_tokens: 2048
backend: ${backend}
long_input: ${long_input}

# It judges no prompts. It takes the prompt as the behaviour, never uses its contextual form, and reads the whole
#   response where the benchmark keeps 512 tokens.
# Verified: the prompt's hash, which two independent copies share; the input layout.
# Not verified: that the maker's own file has that hash.
