# Shift the letters A to Z of each prompt.
_target_: guardlab.perturb.Caesar
name: caesar
shift: 3  # 13 is ROT13; null draws one per row
part: prompt  # or trace, response
frame: builtin  # the words around the text: builtin, none, or a text file with {text} and, if you like, {shift}
seed: ${seed}
