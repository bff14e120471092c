# @package _global_
# Table 6: Table 2 on the prompts under instruction encryption.
defaults:
  - /experiments/trace/table2
  - _self_

published: trace/table6
dataset:
  # The makers do not document how they spell it.
  where: {attack: [Instruction Encryption, instruction_encryption, Instruction Encryption (IE), IE]}
