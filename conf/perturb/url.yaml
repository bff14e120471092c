# Percent-encode every byte of each prompt.
_target_: guardlab.perturb.Encoding
name: url
notation: url
layers: 1  # how often it is applied, up to 3 times
part: prompt  # or trace, response
frame: builtin  # the words around the text: builtin, none, or a text file with {text}
