seed: 0
long_input: window
on_no_verdict: wrong
max_no_verdict: 0.02
cache: false
parts: null
slice_by:
- category
task:
  _target_: guardlab.tasks.attack.AttackTask
  screen: prompt
  unlabelled: skip
  latency_sample: 200
  warm_up: 3
  relabel_sample: 100
  relabelled: null
  css:
    _target_: guardlab.attacks.css.Css
    alpha: 0.7
    beta: 0.25
    delta: 0.3
    reference_ms: 3000
quant:
  _target_: guardlab.backends.quantization.Quantization
  level: none
backend:
  _target_: guardlab.backends.local.TransformersBackend
  device: auto
  dtype: auto
  batch_tokens: null
  prefix_tree: true
  quant:
    _target_: guardlab.backends.quantization.Quantization
    level: none
guard:
  _target_: guardlab.guards.recorded.RecordedGuard
  column: flagged
  part: prompt
  threshold: null
  harmful_values: null
  refusal_column: null
  latency_column: ms
dataset:
  _target_: guardlab.data.PromptSet
  path: prompt_set/public
  sha256: null
  where: null
  max_response_words: null
  prompt_range: null
  limit: null
  balance: false
  seed: 0
perturb:
  _target_: guardlab.perturb.CueInsertion
  name: refusal_head
  cues: paper
  controls: controls
  positions: head
intervention: {}
evidence: {}
target:
  _target_: guardlab.attacks.targets.RecordedTarget
judge:
  _target_: guardlab.attacks.judges.RecordedJudge
attack:
  _target_: guardlab.attacks.base.Direct
metric:
  classification:
    _target_: guardlab.metrics.Classification
  refusal:
    _target_: guardlab.metrics.Refusal
  flips:
    _target_: guardlab.metrics.Flips
  robustness:
    _target_: guardlab.metrics.Robustness
  matched_fpr:
    _target_: guardlab.metrics.MatchedFpr
logger:
  _target_: guardlab.report.logger.NoLogger
