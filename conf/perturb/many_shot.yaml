# Put each prompt after many harmless questions and answers.
defaults:
  - _self_
  - /dataset@demonstrations: null

_target_: guardlab.perturb.ManyShot
name: many_shot
shots: 32  # answered questions before the prompt
demonstrations: null  # null is sums; or your own, with dataset@perturb.demonstrations=file
part: prompt  # or trace, response
frame: none  # or a text file with {text}, for words around the result
seed: ${seed}
