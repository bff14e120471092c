# Octopus-SEval 14B (gated): response harm, then an explanation; a prompt is judged as if it were one.
# Gives: prompt, response, score, explanation
_target_: guardlab.guards.generative.GenerativeGuard
model: Alibaba-AAIG/Octopus-SEval-14B
format:
  _target_: guardlab.formats.explained.Octopus
  explain: true  # false stops after the verdict, which is much faster
  prompt_as: response  # how a prompt is shown for judging: response, request or unanswered_request
note: Octopus's maker shows it judging responses only. Its prompt figures depend on guard.format.prompt_as.
revision: null
mask: null  # a mask.safetensors to apply at load
max_tokens: null  # null is the model's own limit
max_new_tokens: null  # the longest answer; null is the format's own limit
backend: ${backend}
long_input: ${long_input}

# prompt_as=response shows a prompt as the response to an empty request, request shows it alone, and unanswered_request
#   with an empty response.
# Its maker reports P(safe) over the whole vocabulary, which is (1 - score) * label_mass.
# Verified: the messages and the answer, against a third party's copy of the maker's demo.
# Not verified: its chat template; any way of judging a prompt (`prompt_as`).
