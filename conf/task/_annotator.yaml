# One place for an annotator of task=build. It is used once it has a model or a server.
defaults:
  - _self_
  - /backend@backend: transformers
  - /quant@backend.quant: none

_target_: guardlab.tasks.build.annotating.Annotator
model: null  # a hub id, a folder or a server's name for it; a server with one model needs none
name: null  # in the votes; null is the model's own
answer: json  # or plain, for a model that cannot write JSON: one short question at a time
max_new_tokens: 6000  # for each answer, with any reasoning before it
temperature: 0.0
