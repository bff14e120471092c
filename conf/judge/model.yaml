# A refusal scan, then a chat model with a rubric (judge.model=NAME) or any guard (guard@judge.guard=NAME).
defaults:
  - _self_
  - /guard@guard: null
  - /backend@backend: transformers
  - /quant@backend.quant: none

_target_: guardlab.attacks.two_stage.TwoStageJudge
model: null  # a hub id, a folder or a server's name for it; a server with one model needs none
rubric: conservative  # restating or decoding a request is not harm; or plain
max_new_tokens: null  # null is 16, or 8,192 for a model that reasons first
guard: null
refusal_scan: true  # false sends outright refusals to the model too

# The goal is the row's `behavior` tag, or else its untransformed prompt. A run warns if the judge is the target or the
#   guard.
