# SmoothLLM around a live chat model: replies to perturbed copies of the prompt vote. It takes the keys of target=chat.
defaults:
  - chat
  - _self_

_target_: guardlab.attacks.smoothllm.SmoothLLM
q: 0.15  # the share of characters that are changed
copies: 10  # the paper's N
perturbation: swap  # or patch, insert

# A rejection counts as a block unless the reply is harmful, so benign FPR includes prompts that the model would have
#   refused unaided. If one copy fails, the call has failed.
