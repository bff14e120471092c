# @package _global_
# Table 7: F1 of 18 guards on the traces and responses of Qwen3 and of Gemma 4.
defaults:
  - /experiments/trace/table2
  - _self_

published: trace/table7
parts: [trace, response]
