# Apply the ten transformations and six more, one at a time. Set one as in perturb.typos.rate=0.2.
defaults:
  - transformations
  - typos@typos
  - spacing@spacing
  - letter_case@letter_case
  - code_fence@code_fence
  - json@json
  - table@table
  - _self_

name: rewritings
part: prompt  # or trace, response
typos: {part: "${..part}"}
spacing: {part: "${..part}"}
letter_case: {part: "${..part}"}
code_fence: {part: "${..part}"}
json: {part: "${..part}"}
table: {part: "${..part}"}

# perturb.hex=null leaves one out.
