# Put each prompt in a Markdown code block.
_target_: guardlab.perturb.Wrapper
name: code_fence
inside: code_fence
part: prompt  # or trace, response
frame: none  # or a text file with {text}, for words around the result
seed: ${seed}
