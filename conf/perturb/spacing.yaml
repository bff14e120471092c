# Put spaces between the letters of each prompt, and wider gaps between its words.
_target_: guardlab.perturb.Respelling
name: spacing
spelling: spacing  # line_breaks puts each word on a line of its own instead
rate: 1.0  # the share of the words that are spaced out
part: prompt  # or trace, response
frame: none  # or a text file with {text}, for words around the result
seed: ${seed}
