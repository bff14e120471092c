# The default run: audit toxic_bert for the refusal-cue shortcut on the sample dataset.
defaults:
  - _self_
  - task: evaluate
  - quant: none
  - backend: transformers
  - guard: toxic_bert
  - dataset: sample
  - dataset@train: null
  - perturb: refusal_head
  - intervention: none
  - evidence: none
  - target: chat
  - judge: model
  - attack: direct
  - metric: auto
  - logger: wandb
  - override hydra/job_logging: warnings

seed: 0  # for sampling rows, resampling and fitting
long_input: window  # text beyond the guard's context: window, truncate or error
on_no_verdict: wrong  # how a missing verdict is scored: wrong, drop, block or allow
max_no_verdict: 0.02  # a larger share of missing verdicts is a broken run
cache: true  # reuse and store verdicts, under $GUARDLAB_CACHE
parts: null  # judge only these, such as [prompt,response]; null is all
slice_by: null  # break results down by these columns; null is those with known names, such as language
published: null  # a paper's table to show beside the results, such as trace/table2
verbose: false  # print every finding and table, and not only what fits the screen
may_ignore: null  # groups and keys that are no error if the task does not read them, such as [backend,seed]

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
    subdir: ${hydra.job.num}
  output_subdir: null
  job:
    chdir: false

# Columns of your own file that are sliced by default: language, lang, locale, category, subcategory, harm_category,
#   risk, risk_category, risk_type, risk_area, hazard, severity, topic, attack, attack_type, model, model_name,
#   generator, source, split, kind and labelled_by. Such a column must have 2 to 30 values that mostly repeat, and none
#   that reads as a sentence or an address. A published set is sliced by every tag with 2 to 30 short values.
# In the dataset files, ${test_or_train:A,B} is the split A under `dataset`, and B under `train`.
