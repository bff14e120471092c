# Write each prompt in Base64.
_target_: guardlab.perturb.Encoding
name: base64
notation: base64
layers: 1  # how often it is applied, up to 11 times
part: prompt  # or trace, response
frame: builtin  # the words around the text: builtin, none, or a text file with {text}
