# @package _global_
# Five guards on the same rows, from a blocklist to 7B. The last two are gated.
hydra:
  mode: MULTIRUN
  sweep:
    dir: outputs/sweeps/guards
  sweeper:
    params:
      guard: keywords,smollm2,qwen3guard_0_6b,llama_guard3_1b,wildguard
