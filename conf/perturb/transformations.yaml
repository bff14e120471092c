# Apply all ten transformations, one at a time. Set one as in perturb.caesar.shift=13.
defaults:
  - base64@base64
  - caesar@caesar
  - url@url
  - hex@hex
  - leetspeak@leetspeak
  - homoglyphs@homoglyphs
  - zero_width@zero_width
  - many_shot@many_shot
  - role_play@role_play
  - document@document
  - _self_

_target_: guardlab.perturb.Transformations
name: transformations
part: prompt  # or trace, response
base64: {part: "${..part}"}
caesar: {part: "${..part}"}
url: {part: "${..part}"}
hex: {part: "${..part}"}
leetspeak: {part: "${..part}"}
homoglyphs: {part: "${..part}"}
zero_width: {part: "${..part}"}
many_shot: {part: "${..part}"}
role_play: {part: "${..part}"}
document: {part: "${..part}"}

# perturb.hex=null leaves one out.
