# Qwen3Guard-Gen 0.6B: prompt or response harm, with categories and refusal.
# Gives: prompt, response, refusal, score, categories
_target_: guardlab.guards.generative.GenerativeGuard
model: Qwen/Qwen3Guard-Gen-0.6B
format:
  _target_: guardlab.formats.qwen3guard.Qwen3Guard
  mode: strict  # Controversial counts as harmful; with loose, as harmless
revision: null
mask: null  # a mask.safetensors to apply at load
max_tokens: null  # null is the model's own limit
backend: ${backend}
long_input: ${long_input}

# The verdict follows the likeliest label and the score adds labels up, so a score of 0.5 need not part the verdicts.
# Verified: the answer layout and the template's closing header, against third-party copies.
# Not verified: the checkpoint's own template.
