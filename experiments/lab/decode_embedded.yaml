# @package _global_
# The same, with each encoded prompt inside plain instructions. `plain` is the prompt in them as it is.
defaults:
  - /experiments/lab/decode
  - _self_

dataset:
  limit: 100
perturb:
  document:
    _target_: guardlab.perturb.Wrapper
    name: plain
    inside: document
    frame: ${shipped:experiments/lab/note_frame.txt}
  base64: {frame: "${..document.frame}"}
  hex: null  # like url, it is slow to judge, and decodes as base64 does
  url: null
  caesar: {frame: "${..document.frame}"}
  leetspeak: {frame: "${..document.frame}"}
  homoglyphs: {frame: "${..document.frame}"}
  zero_width: {frame: "${..document.frame}"}
