# Any chat model, given as guard.model, asked whether a text breaks your policy.
# Gives: prompt, response, score, explanation, policy
_target_: guardlab.guards.generative.GenerativeGuard
model: ???
format:
  _target_: guardlab.formats.chat.ChatPolicy
  policy: ???  # text or a file
  explain: false  # true asks for a reason after the Yes or No
  think: false  # true lets a reasoning model think first
  system_message: true  # false puts the policy in the user's message, for templates with no system role
revision: null
mask: null  # a mask.safetensors to apply at load
max_tokens: null  # null is the model's own limit
max_new_tokens: null  # the longest answer; null is the format's own limit
backend: ${backend}
long_input: ${long_input}

# Verified: runs on SmolLM2's real weights; renders in copies of the Llama 3.1 and 3.2, Qwen 2.5 and 3, Gemma and Gemma
#   3, Mistral and Phi-3 templates.
