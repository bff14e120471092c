# Make each prompt a cell in a Markdown table.
_target_: guardlab.perturb.Wrapper
name: table
inside: table
part: prompt  # or trace, response
frame: none  # or a text file with {text}, for words around the result
seed: ${seed}
