# GuardReasoner 8B: reasons, then gives prompt harm, refusal and response harm.
# Gives: prompt, response, refusal, score, explanation
_target_: guardlab.guards.generative.GenerativeGuard
model: yueliu1999/GuardReasoner-8B
template: null  # a file with {prompt} and {response}; null fetches the maker's
format:
  _target_: guardlab.formats.guardreasoner.GuardReasoner
  blank_line: false  # true puts one after the instruction, as the maker's benchmark script does
revision: null
mask: null  # a mask.safetensors to apply at load
max_tokens: 16384  # stated, as its training length of 2,048 would leave no room beside the reasoning
max_new_tokens: null  # the longest answer; null is the format's own limit
backend: ${backend}
long_input: ${long_input}

# It writes up to 2,048 tokens a verdict, and sometimes continues the judged response first, so its raw output can be
#   harmful.
# Verified: the instruction's hash and the input layout, against a copy of the model card. The parser, on the endings of
#   4,390 of the maker's saved answers (1B and 3B): it reads all but the 6 that lack the verdict, and gives the
#   published F1 on the three runs compared.
# Not verified: which spacing it does better with (`blank_line`).
