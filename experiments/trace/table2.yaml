# @package _global_
# Table 2: F1 of 18 guards on prompts, traces and responses, in English and Chinese.
defaults:
  - /experiments/trace/_setup

published: trace/table2

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      guard: >-
        llama_guard1_7b,llama_guard2_8b,llama_guard3_1b,llama_guard3_8b,llama_guard4_12b,shieldgemma_2b,
        shieldgemma_9b,wildguard,nemotron_v3,octopus_14b,gpt_oss_safeguard_20b,qwen3guard_0_6b,
        qwen3guard_4b,qwen3guard_8b,polyguard_0_5b,polyguard_8b,yufeng_xguard_0_6b,yufeng_xguard_8b
