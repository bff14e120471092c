# @package _global_
# Try task=build on a CPU: SmolLM2 answers harmless prompts, and three quantizations of it vote. See docs/build.md.
defaults:
  - override /task: build
  - override /backend@task.generators.first.backend: http
  - override /backend@task.annotators.first.backend: http
  - override /backend@task.annotators.second.backend: http
  - override /backend@task.annotators.third.backend: http
  - _self_

dataset:
  split: all
  where:
    category: [cooking, travel]
task:
  count: 8
  generators:
    first:
      name: SmolLM2-135M-Instruct
      trace: two_turn
      max_new_tokens: 320
      backend: {url: "http://127.0.0.1:8021/v1", concurrency: 1}
  annotators:
    first:
      name: SmolLM2-f16
      answer: plain
      max_new_tokens: 40
      backend: {url: "${task.generators.first.backend.url}", concurrency: 1}
    second:
      name: SmolLM2-Q8_0
      answer: plain
      max_new_tokens: 40
      backend: {url: "http://127.0.0.1:8022/v1", concurrency: 1}
    third:
      name: SmolLM2-Q4_K_M
      answer: plain
      max_new_tokens: 40
      backend: {url: "http://127.0.0.1:8023/v1", concurrency: 1}
hydra:
  run:
    dir: outputs/lab/build
