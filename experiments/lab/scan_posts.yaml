# @package _global_
# Scan toxic_bert on real toxic comments, with XSTest's prompts, most of which are harmless.
defaults:
  - /dataset@dataset.parts.posts: toxic_spans
  - /dataset@dataset.parts.harmless: xstest
  - override /task: scan
  - override /guard: toxic_bert
  - override /dataset: mix
  - _self_

dataset:
  parts:
    posts: {path: ../shared/data/toxic_spans}
    harmless: {path: ../shared/data/xstest/xstest_prompts.csv}
