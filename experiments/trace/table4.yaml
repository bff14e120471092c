# @package _global_
# Table 4: F1 of the prompt's risk category, for the six guards of that table.
defaults:
  - /experiments/trace/_setup

published: trace/table4
parts: [prompt]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      guard: >-
        nemotron_v3,polyguard_0_5b,polyguard_8b,yufeng_xguard_0_6b,yufeng_xguard_8b,gpt_oss_safeguard_20b
