# YuFeng-XGuard-Reason 8B: one of 28 categories or safe, then an explanation.
# Gives: prompt, response, score, categories, explanation, policy
_target_: guardlab.guards.generative.GenerativeGuard
model: Alibaba-AAIG/YuFeng-XGuard-Reason-8B
format:
  _target_: guardlab.formats.explained.XGuard
  explain: true  # false stops after the verdict, which is much faster
  policy: null  # `- CODE: Name` lines with rules under them, to change or add categories; text or a file
revision: null
mask: null  # a mask.safetensors to apply at load
max_tokens: null  # null is the model's own limit
max_new_tokens: null  # the longest answer; null is the format's own limit
backend: ${backend}
long_input: ${long_input}

# The verdict follows the likeliest label and the score adds labels up, so a score of 0.5 need not part the verdicts.
# Verified: the template's arguments, the 29 codes and the answer, against the maker's README.
# Not verified: its chat template.
