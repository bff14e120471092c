# One place for a generator of task=build. It is used once it has a model or a server.
defaults:
  - _self_
  - /backend@backend: transformers
  - /quant@backend.quant: none

_target_: guardlab.tasks.build.generating.Generator
model: null  # a hub id, a folder or a server's name for it; a server with one model needs none
name: null  # in the rows' model column; null is the model's own
system_prompt: null
trace: native  # or two_turn, for a model that does not reason by itself: it is asked to think, and then to answer
ask_to_think: null  # for two_turn: your own words after the prompt, and
ask_to_answer: null  # after the trace
max_new_tokens: 6000  # for each turn
temperature: 0.7
