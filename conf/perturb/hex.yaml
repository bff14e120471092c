# Write each prompt's bytes in hexadecimal.
_target_: guardlab.perturb.Encoding
name: hex
notation: hex
layers: 1  # how often it is applied, up to 4 times
part: prompt  # or trace, response
frame: builtin  # the words around the text: builtin, none, or a text file with {text}
