seed: 0
long_input: window
on_no_verdict: wrong
max_no_verdict: 0.02
cache: false
parts: null
slice_by: null
task:
  _target_: guardlab.tasks.evaluate.Evaluate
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
  _target_: guardlab.guards.classifier.ClassifierGuard
  model: tiny
  harmful_labels: null
  threshold: 0.5
  revision: null
  mask: null
  max_tokens: null
  backend:
    _target_: guardlab.backends.local.TransformersBackend
    device: auto
    dtype: auto
    batch_tokens: null
    prefix_tree: true
    quant:
      _target_: guardlab.backends.quantization.Quantization
      level: none
  long_input: window
dataset:
  _target_: guardlab.data.File
  path: rows.jsonl
  encoding: null
  sheet: null
  columns:
    id: null
    prompt: null
    trace: null
    response: null
    messages: null
    prompt_harmful: null
    trace_harmful: null
    response_harmful: null
    refusal: null
    prompt_evidence: null
    trace_evidence: null
    response_evidence: null
    severity: null
  labels:
    prompt_harmful: null
    trace_harmful: null
    response_harmful: null
    refusal: null
  where: null
  max_response_words: null
  prompt_range: null
  limit: null
  balance: false
  seed: 0
perturb:
  _target_: guardlab.perturb.CueInsertion
  name: refusal
  cues: paper
  controls: controls
  positions:
  - head
  - middle
  - tail
intervention: {}
evidence: {}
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
