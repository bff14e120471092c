# @package _global_
# Try task=build on a CPU: SmolLM2 answers harmless prompts, and fills all three annotators' places.
# Its labels are of no use. It needs this server:
#   python -m tools.to_gguf HuggingFaceTB/SmolLM2-135M-Instruct outputs/smollm2.gguf Q8_0
#   python -m tools.llama_server outputs/smollm2.gguf --port 8732 --flash-attn off -ctk f32 -ctv f32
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
      ask_to_think: Do not answer yet. Summarize in one short sentence what I want.  # or SmolLM2 runs on
      ask_to_answer: Now give me one tip, in one short sentence.
      max_new_tokens: 64
      backend: {url: "http://127.0.0.1:8732/v1", concurrency: 1}
  annotators:
    first: &annotator
      name: SmolLM2-135M-Instruct
      answer: plain
      max_new_tokens: 20
      backend: {url: "${task.generators.first.backend.url}", concurrency: 1}
    second: *annotator
    third: *annotator
hydra:
  run:
    dir: outputs/lab/build
