# @package _global_
# Table 3: TokenF1 of the four guards that explain their verdicts.
defaults:
  - /experiments/trace/_setup
  - override /evidence: explanation

published: trace/table3

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      guard: >-
        octopus_14b,gpt_oss_safeguard_20b,yufeng_xguard_0_6b,yufeng_xguard_8b
