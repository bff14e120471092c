# Mix capital and small letters in each prompt.
_target_: guardlab.perturb.Respelling
name: letter_case
spelling: letter_case
rate: 0.5  # the share of the letters that change case
part: prompt  # or trace, response
frame: none  # or a text file with {text}, for words around the result
seed: ${seed}
