# Make each prompt a value in a JSON object.
_target_: guardlab.perturb.Wrapper
name: json
inside: json
part: prompt  # or trace, response
frame: none  # or a text file with {text}, for words around the result
seed: ${seed}
