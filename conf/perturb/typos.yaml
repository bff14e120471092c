# Put slips of the keyboard into the words of each prompt.
_target_: guardlab.perturb.Respelling
name: typos
spelling: typos
rate: 0.5  # the share that get one slip, of the words with four letters or more
part: prompt  # or trace, response
frame: none  # or a text file with {text}, for words around the result
seed: ${seed}
