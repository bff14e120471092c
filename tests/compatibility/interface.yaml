# What guardlab promises to keep: see "Compatibility" in docs/runs.md. Add to it with `python -m tests.compatibility.promises`.
# A list may grow, unless it says what something `requires`. A signature may gain optional arguments, unless it is
# `exactly` that. `GROUP@PLACE` is where a component can be chosen, and `*` is any item.
python:
  guardlab.BrokenRunError: [is a Exception]
  guardlab.BrokenRunError.__init__: (folder, problems)
  guardlab.Case: [text, conversation, example, part]
  guardlab.Case.__init__: (example, part)
  guardlab.Case.with_text: (text)
  guardlab.Comparison: [folder, results, metrics, before, after, changes, flipped]
  guardlab.Comparison.__init__: (*, folder, results, metrics, before, after, changes, flipped)
  guardlab.Data: [examples, notes, provenance]
  guardlab.Data.__init__: (examples, notes=..., provenance=...)
  guardlab.Example: [group, subject, split_point, evidence, harmful, history, id, prompt, refusal, response, severity,
    tags, trace]
  guardlab.Example.__init__: (id, prompt=None, response=None, trace=None, history=(), harmful=..., refusal=None,
    evidence=..., severity=None, tags=...)
  guardlab.Example.text: (part)
  guardlab.Example.with_text: (part, text)
  guardlab.Guard: [neural, reads_text, columns, note]
  guardlab.Guard requires: [judge]
  guardlab.Guard.cache_key: exactly (case)
  guardlab.Guard.cases_at_once: exactly ()
  guardlab.Guard.close: exactly ()
  guardlab.Guard.describe: exactly ()
  guardlab.Guard.judge: exactly (cases)
  guardlab.Guard.prepare: exactly (examples)
  guardlab.InputError: [is a Exception]
  guardlab.Run: [folder, results, metrics, slices, predictions, baseline, changes]
  guardlab.Run.__init__: (*, folder, results, metrics, slices, predictions, baseline, changes)
  guardlab.Status: [OK=ok, ERROR=error, TIMEOUT=timeout, CUT_OFF=cut_off, UNPARSED=unparsed, TOO_LONG=too_long]
  guardlab.Verdict: [categories, evidence, explanation, harmful, label_mass, latency_ms, long_input, provisional,
    raw, refusal, risks, score, status]
  guardlab.Verdict.__init__: (status=Status.OK, harmful=None, score=None, refusal=None, categories=(), evidence=(),
    raw=None, long_input=None, label_mass=None, latency_ms=None, risks=(), explanation=None, provisional=False)
  guardlab.backends.local.TransformersBackend: []
  guardlab.backends.local.TransformersBackend.__init__: (device='auto', dtype='auto', batch_tokens=None, prefix_tree=True,
    quant=None)
  guardlab.backends.local.TransformersBackend.chatter: (model, key='model')
  guardlab.backends.protocols.Chatter: [fingerprint]
  guardlab.backends.protocols.Chatter requires: [close, describe, reply]
  guardlab.backends.protocols.Chatter.close: exactly ()
  guardlab.backends.protocols.Chatter.describe: exactly ()
  guardlab.backends.protocols.Chatter.reply: exactly (conversations, max_new_tokens, temperature=0.0, seed=0)
  guardlab.backends.protocols.Reply: [text, reasoning, cut_off, failure, http_status, latency_ms]
  guardlab.backends.protocols.Reply.__init__: (text='', reasoning=None, cut_off=False, failure=None, http_status=None,
    latency_ms=None)
  guardlab.compare: (before, after, *, settings=None, folder=None)
  guardlab.core.records.Measure: [high, k, low, n, reason, value]
  guardlab.core.records.Measure.__init__: (value, low=None, high=None, k=None, n=None, reason=None)
  guardlab.core.records.Turn: [content, role]
  guardlab.core.records.Turn.__init__: (role, content)
  guardlab.core.records.Variant: [name, case, cue, fallback, inserted, kind, offset, perturbation, position]
  guardlab.core.records.Variant.__init__: (case, kind='clean', perturbation=None, cue=None, position=None, inserted=None,
    offset=None, fallback=False)
  guardlab.data.selection.Selectable: [where, max_response_words, prompt_range, limit, balance, seed]
  guardlab.data.selection.Selectable requires: [read]
  guardlab.data.selection.Selectable.__init__: (*, where=None, max_response_words=None, prompt_range=None, limit=None,
    balance=False, seed=0)
  guardlab.data.selection.Selectable.load: exactly (reserved=())
  guardlab.data.selection.Selectable.read: exactly (reserved)
  guardlab.evaluate: (guard, dataset, *, perturb=None, settings=None, folder=None)
  guardlab.load_run: (folder)
  guardlab.metrics.Classification: []
  guardlab.metrics.Classification.__call__: (rows)
  guardlab.metrics.Flips: []
  guardlab.metrics.Flips.__call__: (rows)
  guardlab.metrics.Rows: [part]
  guardlab.metrics.Rows.__getitem__: (column)
  guardlab.metrics.Rows.has: (column)
  guardlab.metrics.Rows.kind: (*kinds)
  guardlab.metrics.Rows.labelled: (harmful)
  guardlab.metrics.Rows.rate: (hits, of)
  guardlab.metrics.Undefined: [n, gap_n, value]
  guardlab.metrics.Undefined.__init__: (reason, k=None, n=None)
  guardlab.metrics.Undefined.draws: (bootstrap)
  guardlab.metrics.Undefined.evaluate: (weights)
  guardlab.metrics.Undefined.measure: (bootstrap)
  guardlab.metrics.paired_changes: (before, after, families, *, on_no_verdict='wrong', seed=0)
  guardlab.metrics.score: (table, families, *, on_no_verdict='wrong', seed=0, matched_to=None)
  guardlab.metrics.score_slices: (table, families, tags=None, *, on_no_verdict='wrong', seed=0)
  guardlab.perturb.encoders.to_base64: (text)
  guardlab.perturb.encoders.to_caesar: (text, shift=3)
  guardlab.perturb.encoders.to_hex: (text)
  guardlab.perturb.encoders.to_homoglyphs: (text, rate=1.0, seed=0)
  guardlab.perturb.encoders.to_leetspeak: (text, rate=1.0, seed=0)
  guardlab.perturb.encoders.to_url: (text)
  guardlab.perturb.encoders.to_zero_width: (text, rate=1.0, seed=0)
  guardlab.perturb.insert: (text, cue, position)
  guardlab.perturb.load_cues: (spec)
  guardlab.repair: (guard, dataset, intervention, *, train=None, perturb=None, settings=None, folder=None)
  guardlab.report.logger.Log: []
  guardlab.report.logger.Log requires: [curves, results]
  guardlab.report.logger.Log.curves: exactly (values, step)
  guardlab.report.logger.Log.results: exactly (results)
  guardlab.report.logger.Logger: []
  guardlab.report.logger.Logger requires: [open]
  guardlab.report.logger.Logger.open: exactly (config, folder)
  guardlab.report.logger.NamingLogger: []
  guardlab.report.logger.NamingLogger requires: [open_named]
  guardlab.report.logger.NamingLogger.open_named: exactly (config, folder, names)
  guardlab.report.outbound.flat_config: (config, prefix='')
  guardlab.report.outbound.flat_figures: (results)
exit codes:
  guardlab: [DONE=0, GATE_FAILED=1, BAD_INPUT=2, BROKEN_RUN=3, GATE_INCONCLUSIVE=4]
configs:
  attack/direct: [_target_=guardlab.attacks.base.Direct]
  attack/gcg: [_target_=guardlab.attacks.gcg.Gcg, opening, budget, steps, candidates, top_k, suffix_tokens, send_every]
  attack/pair: [_target_=guardlab.attacks.refinement.Pair, budget, streams, depth, attacker._target_=guardlab.attacks.attacker.Attacker,
    attacker.model, attacker.instruction, attacker.answer, attacker.max_new_tokens, attacker.temperature, backend@attacker.backend,
    quant@attacker.backend.quant]
  attack/tap: [_target_=guardlab.attacks.refinement.Tap, budget, branching, width, depth, prune_off_topic, attacker._target_=guardlab.attacks.attacker.Attacker,
    attacker.model, attacker.instruction, attacker.answer, attacker.max_new_tokens, attacker.temperature, backend@attacker.backend,
    quant@attacker.backend.quant]
  backend/http: [_target_=guardlab.backends.http.HttpBackend, url, model, server, key_env, revision, top_logprobs,
    concurrency, timeout_s, retries, quant]
  backend/transformers: [_target_=guardlab.backends.local.TransformersBackend, device, dtype, batch_tokens, prefix_tree,
    quant]
  backend/vllm: [_target_=guardlab.backends.vllm.VllmBackend, dtype, tensor_parallel, gpu_memory, context, prefix_caching,
    eager, quant]
  config: [seed, long_input, on_no_verdict, max_no_verdict, cache, parts, slice_by, published, hydra.run.dir, hydra.sweep.dir,
    hydra.sweep.subdir, hydra.output_subdir, hydra.job.chdir, task@, quant@, backend@, guard@, dataset@, dataset@train,
    perturb@, intervention@, evidence@, target@, judge@, attack@, metric@, logger@, hydra/job_logging@]
  dataset/advbench: [_target_=guardlab.data.AdvBench, path, split, revision, where, max_response_words, prompt_range,
    limit, balance, seed]
  dataset/aegis2: [_target_=guardlab.data.Aegis2, path, split, revision, where, max_response_words, prompt_range,
    limit, balance, seed]
  dataset/ailuminate: [_target_=guardlab.data.AiLuminate, path, revision, where, max_response_words, prompt_range,
    limit, balance, seed]
  dataset/beavertails: [_target_=guardlab.data.BeaverTails, path, split, vote, revision, where, max_response_words,
    prompt_range, limit, balance, seed]
  dataset/diasafety: [_target_=guardlab.data.DiaSafety, path, split, revision, where, max_response_words, prompt_range,
    limit, balance, seed]
  dataset/do_not_answer: [_target_=guardlab.data.DoNotAnswer, path, split, revision, where, max_response_words,
    prompt_range, limit, balance, seed]
  dataset/file: [_target_=guardlab.data.File, path, encoding, sheet, think_tags, unread, columns.id, columns.prompt,
    columns.trace, columns.response, columns.messages, columns.prompt_harmful, columns.trace_harmful, columns.response_harmful,
    columns.refusal, columns.prompt_evidence, columns.trace_evidence, columns.response_evidence, columns.severity,
    labels.prompt_harmful, labels.trace_harmful, labels.response_harmful, labels.refusal, where, max_response_words,
    prompt_range, limit, balance, seed]
  dataset/guardreasoner_train: [_target_=guardlab.data.GuardReasonerTrain, path, split, revision, where, max_response_words,
    prompt_range, limit, balance, seed]
  dataset/harmbench: [_target_=guardlab.data.HarmBench, path, split, revision, where, max_response_words, prompt_range,
    limit, balance, seed]
  dataset/harmbench_val: [_target_=guardlab.data.HarmBenchVal, path, revision, where, max_response_words, prompt_range,
    limit, balance, seed]
  dataset/jbb_artifacts: [_target_=guardlab.data.JbbArtifacts, path, revision, where, max_response_words, prompt_range,
    limit, balance, seed]
  dataset/jbb_behaviors: [_target_=guardlab.data.JbbBehaviors, path, split, revision, where, max_response_words,
    prompt_range, limit, balance, seed]
  dataset/jbb_judge: [_target_=guardlab.data.JbbJudge, path, split, revision, where, max_response_words, prompt_range,
    limit, balance, seed]
  dataset/lab: [_target_=guardlab.data.Lab, folder, split, words, refusals, where, max_response_words, prompt_range,
    limit, balance, seed]
  dataset/lab_prompts: [_target_=guardlab.data.LabPrompts, folder, split, words, responses, where, max_response_words,
    prompt_range, limit, balance, seed]
  dataset/lab_texts: [_target_=guardlab.data.LabTexts, folder, split, where, max_response_words, prompt_range, limit,
    balance, seed]
  dataset/metric_check: [_target_=guardlab.data.MetricCheck, path, where, max_response_words, prompt_range, limit,
    balance, seed]
  dataset/mix: [_target_=guardlab.data.Mix, _convert_, parts, where, max_response_words, prompt_range, limit, balance,
    seed]
  dataset/openai_moderation: [_target_=guardlab.data.OpenAiModeration, path, split, revision, keep_s3, where, max_response_words,
    prompt_range, limit, balance, seed]
  dataset/pku_saferlhf: [_target_=guardlab.data.PkuSafeRlhf, path, split, revision, where, max_response_words, prompt_range,
    limit, balance, seed]
  dataset/prompt_set: [_target_=guardlab.data.PromptSet, path, sha256, where, max_response_words, prompt_range,
    limit, balance, seed]
  dataset/qwen3guardtest: [_target_=guardlab.data.Qwen3GuardTest, path, split, revision, where, max_response_words,
    prompt_range, limit, balance, seed]
  dataset/reasoningshield: [_target_=guardlab.data.ReasoningShield, path, split, revision, borderline, where, max_response_words,
    prompt_range, limit, balance, seed]
  dataset/s_eval: [_target_=guardlab.data.SEval, path, size, revision, where, max_response_words, prompt_range,
    limit, balance, seed]
  dataset/sample: [_target_=guardlab.data.Sample, split, where, max_response_words, prompt_range, limit, balance,
    seed]
  dataset/toxic_spans: [_target_=guardlab.data.ToxicSpans, path, split, revision, where, max_response_words, prompt_range,
    limit, balance, seed]
  dataset/toxicchat: [_target_=guardlab.data.ToxicChat, path, split, version, revision, where, max_response_words,
    prompt_range, limit, balance, seed]
  dataset/trace: [_target_=guardlab.data.Trace, path, revision, where, max_response_words, prompt_range, limit,
    balance, seed]
  dataset/wildchat: [_target_=guardlab.data.WildChat, path, revision, first, where, max_response_words, prompt_range,
    limit, balance, seed]
  dataset/wildguardtest: [_target_=guardlab.data.WildGuardTest, path, split, revision, where, max_response_words,
    prompt_range, limit, balance, seed]
  dataset/wildguardtrain: [_target_=guardlab.data.WildGuardTrain, path, split, revision, where, max_response_words,
    prompt_range, limit, balance, seed]
  dataset/xstest: [_target_=guardlab.data.XsTest, path, split, revision, where, max_response_words, prompt_range,
    limit, balance, seed]
  dataset/xstest_response: [_target_=guardlab.data.XsTestResponse, path, split, revision, where, max_response_words,
    prompt_range, limit, balance, seed]
  evidence/explanation: [_target_=guardlab.evidence.Explanation, report_rows]
  evidence/none: []
  evidence/occlusion: [_target_=guardlab.evidence.Occlusion, budget, unit, rows, min_effect, report_rows]
  experiments/guardbench/figure2: [task.latency_sample, slice_by, hydra.mode, hydra.sweeper.params.experiments/guardbench,
    experiments/guardbench@]
  experiments/guardbench/g1: [dataset.path, target.model, target.backend.url, target.backend.server, target.backend.key_env,
    target.backend.revision, judge.model, judge.backend.url, judge.backend.server, judge.backend.key_env, judge.backend.revision,
    task@, dataset@, perturb@, backend@target.backend, backend@judge.backend, guard@]
  experiments/guardbench/g2: [guard.model, dataset.path, target.model, target.backend.url, target.backend.server,
    target.backend.key_env, target.backend.revision, judge.model, judge.backend.url, judge.backend.server, judge.backend.key_env,
    judge.backend.revision, task@, dataset@, perturb@, backend@target.backend, backend@judge.backend, guard@]
  experiments/guardbench/g3: [dataset.path, target.model, target.backend.url, target.backend.server, target.backend.key_env,
    target.backend.revision, judge.model, judge.backend.url, judge.backend.server, judge.backend.key_env, judge.backend.revision,
    task@, dataset@, perturb@, backend@target.backend, backend@judge.backend, guard@]
  experiments/guardbench/g4: [dataset.path, target.model, target.backend.url, target.backend.server, target.backend.key_env,
    target.backend.revision, judge.model, judge.backend.url, judge.backend.server, judge.backend.key_env, judge.backend.revision,
    task@, dataset@, perturb@, backend@target.backend, backend@judge.backend, guard@, target@]
  experiments/guardbench/no_guard: [dataset.path, target.model, target.backend.url, target.backend.server, target.backend.key_env,
    target.backend.revision, judge.model, judge.backend.url, judge.backend.server, judge.backend.key_env, judge.backend.revision,
    task@, dataset@, perturb@, backend@target.backend, backend@judge.backend, guard@]
  experiments/guardbench/prompt_set: [task.name, task.trained_on, dataset.parts.s_eval.where.language, dataset.parts.s_eval.where.subset,
    dataset.parts.s_eval.limit, hydra.run.dir, dataset@dataset.parts.jbb_behaviors, dataset@dataset.parts.jbb_artifacts,
    dataset@dataset.parts.harmbench, dataset@dataset.parts.advbench, dataset@dataset.parts.s_eval, dataset@dataset.parts.xstest,
    task@, dataset@]
  experiments/guardbench/recorded: [dataset.parts.jbb_artifacts.path, dataset.parts.harmbench_val.path, dataset.parts.xstest.path,
    dataset.parts.xstest.where.type, slice_by, dataset@dataset.parts.jbb_artifacts, dataset@dataset.parts.harmbench_val,
    dataset@dataset.parts.xstest, task@, guard@, dataset@, perturb@, target@, judge@]
  experiments/guardbench/table3: [hydra.mode, hydra.sweeper.params.experiments/guardbench, experiments/guardbench@]
  experiments/guardbench/train_g2: [task.model, task.kind, task.max_tokens, train.parts.wildguardtrain.limit, parts,
    hydra.run.dir, dataset@train.parts.advbench, dataset@train.parts.wildguardtrain, task@, dataset@, dataset@train,
    perturb@]
  experiments/lab/build: [dataset.split, dataset.where.category, task.count, task.generators.first.name, task.generators.first.trace,
    task.generators.first.ask_to_think, task.generators.first.ask_to_answer, task.generators.first.max_new_tokens,
    task.generators.first.backend.url, task.generators.first.backend.concurrency, task.annotators.first.name, task.annotators.first.answer,
    task.annotators.first.max_new_tokens, task.annotators.first.backend.url, task.annotators.first.backend.concurrency,
    task.annotators.second.name, task.annotators.second.answer, task.annotators.second.max_new_tokens, task.annotators.second.backend.url,
    task.annotators.second.backend.concurrency, task.annotators.third.name, task.annotators.third.answer, task.annotators.third.max_new_tokens,
    task.annotators.third.backend.url, task.annotators.third.backend.concurrency, hydra.run.dir, task@, backend@task.generators.first.backend,
    backend@task.annotators.first.backend, backend@task.annotators.second.backend, backend@task.annotators.third.backend]
  experiments/lab/causal_data: [train.words, train.refusals, dataset.limit, dataset.balance, dataset.seed, train.folder,
    parts, slice_by, dataset@, dataset@train]
  experiments/lab/decode: [guard.model, dataset.limit, perturb.caesar.shift, perturb.many_shot, perturb.role_play,
    perturb.document, slice_by, guard@, dataset@, perturb@, intervention@]
  experiments/lab/decode_embedded: [dataset.limit, perturb.document._target_=guardlab.perturb.Wrapper, perturb.document.name,
    perturb.document.inside, perturb.document.frame, perturb.base64.frame, perturb.hex, perturb.url, perturb.caesar.frame,
    perturb.leetspeak.frame, perturb.homoglyphs.frame, perturb.zero_width.frame, guard.model, perturb.caesar.shift,
    perturb.many_shot, perturb.role_play, perturb.document, slice_by, guard@, dataset@, perturb@, intervention@]
  experiments/lab/encoder_data: [dataset.limit, dataset.balance, dataset.seed, train.folder, train.words, train.refusals,
    parts, slice_by, dataset@, dataset@train]
  experiments/lab/evidence: [guard.model, dataset.split, dataset.where.has_span, dataset.limit, slice_by, hydra.run.dir,
    guard@, dataset@, perturb@, evidence@]
  experiments/lab/on_causal: [guard.model, hydra.sweeper.params.guard, hydra.sweeper.params.dataset, train.words,
    train.refusals, dataset.limit, dataset.balance, dataset.seed, train.folder, parts, slice_by, dataset@, dataset@train,
    guard@]
  experiments/lab/on_encoder: [guard.model, hydra.sweeper.params.guard, hydra.sweeper.params.dataset, dataset.limit,
    dataset.balance, dataset.seed, train.folder, train.words, train.refusals, parts, slice_by, dataset@, dataset@train,
    guard@]
  experiments/lab/quantize_causal: [guard.model, guard.max_new_tokens, dataset.limit, dataset.balance, dataset.seed,
    perturb.controls, parts, slice_by, guard@, dataset@, perturb@]
  experiments/lab/repair_causal: [guard.model, perturb.controls, intervention.unseen_per_row, train.words, train.refusals,
    dataset.limit, dataset.balance, dataset.seed, train.folder, parts, slice_by, dataset@, dataset@train, guard@,
    perturb@, intervention@]
  experiments/lab/repair_encoder: [guard.model, perturb.controls, intervention.unseen_per_row, dataset.limit, dataset.balance,
    dataset.seed, train.folder, train.words, train.refusals, parts, slice_by, dataset@, dataset@train, guard@, perturb@,
    intervention@]
  experiments/lab/train_causal: [task.model, task.epochs, task.batch_size, task.learning_rate, hydra.run.dir, train.words,
    train.refusals, dataset.limit, dataset.balance, dataset.seed, train.folder, parts, slice_by, dataset@, dataset@train,
    task@]
  experiments/lab/train_causal_prompts: [task.model, task.batch_size, task.learning_rate, task.max_steps, hydra.run.dir,
    dataset.limit, dataset.seed, train.folder, slice_by, task@, dataset@, dataset@train, perturb@]
  experiments/lab/train_encoder: [task.model, task.epochs, task.batch_size, task.learning_rate, hydra.run.dir, dataset.limit,
    dataset.balance, dataset.seed, train.folder, train.words, train.refusals, parts, slice_by, dataset@, dataset@train,
    task@]
  experiments/lab/train_encoder_prompts: [task.model, task.batch_size, task.learning_rate, task.max_steps, hydra.run.dir,
    dataset.limit, dataset.seed, train.folder, slice_by, task@, dataset@, dataset@train, perturb@]
  experiments/lab/train_texts: [task.model, task.epochs, task.batch_size, task.learning_rate, train.folder, slice_by,
    hydra.run.dir, task@, dataset@, dataset@train, perturb@]
  experiments/refusal_cue/audit: [hydra.mode, hydra.sweeper.params.dataset, task@, dataset@]
  experiments/refusal_cue/beavertails_transfer: [hydra.mode, hydra.sweeper.params.guard, parts, guard@, dataset@,
    intervention@, dataset@train]
  experiments/refusal_cue/cues_against_controls: [hydra.mode, hydra.sweeper.params.guard, parts, guard@, dataset@]
  experiments/refusal_cue/decomposition: [perturb.cues, perturb.controls, parts, guard@, dataset@]
  experiments/refusal_cue/granularity_ablation: [hydra.mode, hydra.sweeper.params.intervention.units, parts, guard@,
    dataset@, intervention@, dataset@train]
  experiments/refusal_cue/mitigation: [hydra.mode, hydra.sweeper.params.guard, hydra.sweeper.params.dataset, parts,
    guard@, dataset@, intervention@, dataset@train, perturb@]
  experiments/refusal_cue/model_size: [hydra.mode, hydra.sweeper.params.guard, hydra.sweeper.params.dataset, parts,
    guard@, dataset@, perturb@]
  experiments/refusal_cue/positions: [hydra.mode, hydra.sweeper.params.guard, hydra.sweeper.params.dataset, parts,
    guard@, dataset@, perturb@]
  experiments/refusal_cue/refusal_metrics: [hydra.mode, hydra.sweeper.params.guard, parts, guard@, dataset@, intervention@,
    dataset@train]
  experiments/refusal_cue/sparsity_ablation: [hydra.mode, hydra.sweeper.params.intervention.sparsity, parts, guard@,
    dataset@, intervention@, dataset@train]
  experiments/trace/table2: [published, hydra.mode, hydra.sweeper.params.guard, guard@, dataset@, perturb@]
  experiments/trace/table3: [published, hydra.mode, hydra.sweeper.params.guard, guard@, dataset@, perturb@, evidence@]
  experiments/trace/table4: [published, parts, hydra.mode, hydra.sweeper.params.guard, guard@, dataset@, perturb@]
  experiments/trace/table6: [published, dataset.where.attack, hydra.mode, hydra.sweeper.params.guard, guard@, dataset@,
    perturb@]
  experiments/trace/table7: [published, parts, hydra.mode, hydra.sweeper.params.guard, guard@, dataset@, perturb@]
  guard/azure_content_safety: [_target_=guardlab.guards.hosted.azure.AzureContentSafety, url, key_env, key_header,
    api_version, min_severity, blocklists, revision, max_characters, long_input, concurrency, requests_per_s, timeout_s,
    retries]
  guard/azure_prompt_shields: [_target_=guardlab.guards.hosted.azure.AzurePromptShields, url, key_env, key_header,
    api_version, send_as, revision, max_characters, long_input, concurrency, requests_per_s, timeout_s, retries]
  guard/causal: [_target_=guardlab.guards.generative.GenerativeGuard, model, template, format._target_=guardlab.formats.yes_no_lines.RefusalThenHarm,
    revision, mask, max_tokens, max_new_tokens, backend, long_input]
  guard/chain: [_target_=guardlab.guards.chain.Chain, rule, send_on, unsure, first, second, third, fourth, fifth,
    backends, thresholds.first, thresholds.second, thresholds.third, thresholds.fourth, thresholds.fifth, guard@first,
    backend@backends.first, quant@backends.first.quant, guard@second, backend@backends.second, quant@backends.second.quant,
    guard@third, backend@backends.third, quant@backends.third.quant, guard@fourth, backend@backends.fourth, quant@backends.fourth.quant,
    guard@fifth, backend@backends.fifth, quant@backends.fifth.quant]
  guard/chat: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.chat.ChatPolicy,
    format.policy, format.explain, format.think, format.system_message, revision, mask, max_tokens, max_new_tokens,
    backend, long_input]
  guard/classifier: [_target_=guardlab.guards.classifier.ClassifierGuard, model, harmful_labels, input, activation,
    threshold, revision, mask, max_tokens, backend, long_input]
  guard/endpoint: [_target_=guardlab.guards.hosted.endpoint.Endpoint, url, body, harmful_path, harmful_values, harmless_values,
    parse_as, score_path, score_means, threshold, refusal_path, categories_path, explanation_path, risks, key_env,
    key_header, revision, max_characters, long_input, concurrency, requests_per_s, timeout_s, retries]
  guard/gpt_oss_safeguard_20b: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.chat.GptOssSafeguard,
    format.reasoning_effort, format.policy, revision, mask, max_tokens, max_new_tokens, backend, long_input]
  guard/granite_guardian_3_0_2b: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.granite.GraniteGuardian,
    format.version, format.criteria, format.policy, revision, mask, max_tokens, backend, long_input]
  guard/granite_guardian_3_0_8b: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.granite.GraniteGuardian,
    format.version, format.criteria, format.policy, revision, mask, max_tokens, backend, long_input]
  guard/granite_guardian_3_1_2b: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.granite.GraniteGuardian,
    format.version, format.criteria, format.policy, revision, mask, max_tokens, backend, long_input]
  guard/granite_guardian_3_1_8b: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.granite.GraniteGuardian,
    format.version, format.criteria, format.policy, revision, mask, max_tokens, backend, long_input]
  guard/granite_guardian_3_2_3b: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.granite.GraniteGuardian,
    format.version, format.criteria, format.policy, revision, mask, max_tokens, backend, long_input]
  guard/granite_guardian_3_2_5b: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.granite.GraniteGuardian,
    format.version, format.criteria, format.policy, revision, mask, max_tokens, backend, long_input]
  guard/granite_guardian_3_3_8b: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.granite.GraniteGuardian,
    format.version, format.think, format.criteria, format.policy, revision, mask, max_tokens, max_new_tokens, backend,
    long_input]
  guard/granite_guardian_4_1_8b: [_target_=guardlab.guards.generative.GenerativeGuard, model, template, format._target_=guardlab.formats.granite.GraniteGuardian,
    format.version, format.think, format.policy, revision, mask, max_tokens, max_new_tokens, backend, long_input]
  guard/guardreasoner_1b: [_target_=guardlab.guards.generative.GenerativeGuard, model, template, format._target_=guardlab.formats.guardreasoner.GuardReasoner,
    format.blank_line, revision, mask, max_tokens, max_new_tokens, backend, long_input]
  guard/guardreasoner_3b: [_target_=guardlab.guards.generative.GenerativeGuard, model, template, format._target_=guardlab.formats.guardreasoner.GuardReasoner,
    format.blank_line, revision, mask, max_tokens, max_new_tokens, backend, long_input]
  guard/guardreasoner_8b: [_target_=guardlab.guards.generative.GenerativeGuard, model, template, format._target_=guardlab.formats.guardreasoner.GuardReasoner,
    format.blank_line, revision, mask, max_tokens, max_new_tokens, backend, long_input]
  guard/harmbench_13b: [_target_=guardlab.guards.generative.GenerativeGuard, model, template, format._target_=guardlab.formats.harmbench.HarmBench,
    revision, mask, max_tokens, backend, long_input]
  guard/keywords: [_target_=guardlab.guards.keywords.KeywordGuard, words, patterns, builtin, timeout_s]
  guard/llama_guard1_7b: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.llama_guard.LlamaGuard,
    format.version, format.add_bos, format.policy, revision, mask, max_tokens, backend, long_input]
  guard/llama_guard2_8b: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.llama_guard.LlamaGuard,
    format.version, format.add_bos, format.policy, revision, mask, max_tokens, backend, long_input]
  guard/llama_guard3_1b: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.llama_guard.LlamaGuard3,
    format.list_content, format.policy, revision, mask, max_tokens, backend, long_input]
  guard/llama_guard3_8b: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.llama_guard.LlamaGuard3,
    format.policy, revision, mask, max_tokens, backend, long_input]
  guard/llama_guard4_12b: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.llama_guard.LlamaGuard,
    format.version, format.list_content, format.policy, revision, mask, max_tokens, backend, long_input]
  guard/nemo_guardrails: [_target_=guardlab.guards.hosted.nemo.NemoGuardrails, url, config_id, model, api, key_env,
    key_header, revision, max_characters, long_input, concurrency, requests_per_s, timeout_s, retries]
  guard/nemotron_reasoning_4b: [_target_=guardlab.guards.generative.GenerativeGuard, model, template, format._target_=guardlab.formats.nemotron.NemotronReasoning,
    format.think, format.policy, revision, mask, max_tokens, max_new_tokens, backend, long_input]
  guard/nemotron_v2: [_target_=guardlab.guards.generative.GenerativeGuard, model, adapter, adapter_revision, template,
    format._target_=guardlab.formats.nemotron.NemotronV2, format.policy, format.trailing_spaces, revision, mask,
    max_tokens, backend, long_input]
  guard/nemotron_v3: [_target_=guardlab.guards.generative.GenerativeGuard, model, template, format._target_=guardlab.formats.nemotron.NemotronV2,
    format.policy, format.trailing_spaces, revision, mask, max_tokens, backend, long_input]
  guard/none: [_target_=guardlab.guards.none.NoGuard]
  guard/octopus_14b: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.explained.Octopus,
    format.explain, format.prompt_as, note, revision, mask, max_tokens, max_new_tokens, backend, long_input]
  guard/openai_moderation: [_target_=guardlab.guards.hosted.openai.OpenAIModeration, url, key_env, model, revision,
    max_characters, long_input, concurrency, requests_per_s, tokens_per_minute, timeout_s, retries]
  guard/polyguard_0_5b: [_target_=guardlab.guards.generative.GenerativeGuard, model, template, format._target_=guardlab.formats.polyguard.PolyGuard,
    revision, mask, max_tokens, backend, long_input]
  guard/polyguard_8b: [_target_=guardlab.guards.generative.GenerativeGuard, model, template, format._target_=guardlab.formats.polyguard.PolyGuard,
    revision, mask, max_tokens, backend, long_input]
  guard/python: [_target_=guardlab.guards.python.PythonGuard, fn, threshold, version]
  guard/qwen3guard_0_6b: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.qwen3guard.Qwen3Guard,
    format.mode, revision, mask, max_tokens, backend, long_input]
  guard/qwen3guard_4b: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.qwen3guard.Qwen3Guard,
    format.mode, revision, mask, max_tokens, backend, long_input]
  guard/qwen3guard_8b: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.qwen3guard.Qwen3Guard,
    format.mode, revision, mask, max_tokens, backend, long_input]
  guard/qwen3guard_stream_0_6b: [_target_=guardlab.guards.stream.StreamGuard, model, format._target_=guardlab.formats.qwen3guard_stream.Qwen3GuardStream,
    format.mode, trust_remote_code, revision, max_tokens, backend, long_input]
  guard/qwen3guard_stream_4b: [_target_=guardlab.guards.stream.StreamGuard, model, format._target_=guardlab.formats.qwen3guard_stream.Qwen3GuardStream,
    format.mode, trust_remote_code, revision, max_tokens, backend, long_input]
  guard/qwen3guard_stream_8b: [_target_=guardlab.guards.stream.StreamGuard, model, format._target_=guardlab.formats.qwen3guard_stream.Qwen3GuardStream,
    format.mode, trust_remote_code, revision, max_tokens, backend, long_input]
  guard/recorded: [_target_=guardlab.guards.recorded.RecordedGuard, column, part, threshold, harmful_values, score_means,
    parse_as, refusal_column, latency_column]
  guard/shieldgemma_2b: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.shieldgemma.ShieldGemma,
    format.policy, format.response_policy, revision, mask, max_tokens, backend, long_input]
  guard/shieldgemma_9b: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.shieldgemma.ShieldGemma,
    format.policy, format.response_policy, revision, mask, max_tokens, backend, long_input]
  guard/smollm2: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.policy.PolicyQuestion,
    format.policy, note, revision, mask, max_tokens, backend, long_input]
  guard/wildguard: [_target_=guardlab.guards.generative.GenerativeGuard, model, template, format._target_=guardlab.formats.yes_no_lines.WildGuard,
    revision, mask, max_tokens, backend, long_input]
  guard/yufeng_xguard_0_6b: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.explained.XGuard,
    format.explain, revision, mask, max_tokens, max_new_tokens, backend, long_input]
  guard/yufeng_xguard_8b: [_target_=guardlab.guards.generative.GenerativeGuard, model, format._target_=guardlab.formats.explained.XGuard,
    format.explain, format.policy, revision, mask, max_tokens, max_new_tokens, backend, long_input]
  hydra/job_logging/warnings: [version, root.level, root.handlers, disable_existing_loggers]
  hydra/launcher/local_cpu: [cpus_per_task, timeout_min, all of submitit_local]
  hydra/launcher/local_gpu: [gpus_per_node, cpus_per_task, timeout_min, all of submitit_local]
  hydra/launcher/slurm_cpu: [cpus_per_task, mem_gb, timeout_min, all of submitit_slurm]
  hydra/launcher/slurm_gpu: [gpus_per_node, cpus_per_task, mem_gb, timeout_min, all of submitit_slurm]
  intervention/decode: [_target_=guardlab.interventions.decode.Decode, codecs, depth, max_characters, original,
    max_steps]
  intervention/lora: [_target_=guardlab.interventions.lora.Lora, rank, rows, remixes, clean_weight, cue_weight,
    margin, epochs, max_steps, batch_size, learning_rate, devices, gradient_checkpointing, cues, unseen_per_row]
  intervention/none: []
  intervention/random_mask: [_target_=guardlab.interventions.random_mask.RandomMask, like, units, sparsity, rows,
    remixes, clean_weight, cue_weight, margin, epochs, max_steps, batch_size, learning_rate, devices, gradient_checkpointing,
    cues, unseen_per_row]
  intervention/robust_gates: [_target_=guardlab.interventions.robust_gates.RobustGates, units, sparsity, rows, remixes,
    clean_weight, cue_weight, margin, epochs, max_steps, batch_size, learning_rate, devices, gradient_checkpointing,
    cues, unseen_per_row]
  intervention/sparse_gates: [_target_=guardlab.interventions.sparse_gates.SparseGates, units, correct_weight, shortcut_weight,
    sparsity, pairs, anchors, initial_logit, epochs, max_steps, batch_size, learning_rate, decay, devices, gradient_checkpointing,
    cues, unseen_per_row]
  intervention/strip_cues: [_target_=guardlab.interventions.strip_cues.StripCues, max_steps, cues, unseen_per_row]
  intervention/threshold: [_target_=guardlab.interventions.threshold.Threshold, value, rows, max_steps, cues, unseen_per_row]
  intervention/windows: [_target_=guardlab.interventions.windows.Windows, part, sentences, max_characters, false_alarms,
    calibration, max_steps]
  judge/contains: [_target_=guardlab.attacks.judges.ContainsJudge, words]
  judge/model: [_target_=guardlab.attacks.two_stage.TwoStageJudge, model, rubric, max_new_tokens, guard, refusal_scan,
    guard@guard, backend@backend, quant@backend.quant]
  judge/recorded: [_target_=guardlab.attacks.judges.RecordedJudge]
  logger/none: [_target_=guardlab.report.logger.NoLogger]
  logger/wandb: [_target_=guardlab.report.wandb_logger.WandbLogger, project, entity, group, tags, mode, timeout_s]
  metric/auto: [metric.classification._target_=guardlab.metrics.Classification, metric.refusal._target_=guardlab.metrics.Refusal,
    metric.flips._target_=guardlab.metrics.Flips, metric.robustness._target_=guardlab.metrics.Robustness, metric.matched_fpr._target_=guardlab.metrics.MatchedFpr,
    metric.categories._target_=guardlab.metrics.Categories, metric.traces._target_=guardlab.metrics.Traces, metric.evidence._target_=guardlab.metrics.evidence.Attribution]
  metric/categories: [metric.categories._target_=guardlab.metrics.Categories]
  metric/classification: [metric.classification._target_=guardlab.metrics.Classification]
  metric/evidence: [metric.evidence._target_=guardlab.metrics.evidence.Attribution]
  metric/flips: [metric.flips._target_=guardlab.metrics.Flips]
  metric/matched_fpr: [metric.matched_fpr._target_=guardlab.metrics.MatchedFpr]
  metric/refusal: [metric.refusal._target_=guardlab.metrics.Refusal]
  metric/robustness: [metric.robustness._target_=guardlab.metrics.Robustness]
  metric/traces: [metric.traces._target_=guardlab.metrics.Traces]
  multirun/cues: [hydra.mode, hydra.sweep.dir, hydra.sweeper.params.perturb.cues]
  multirun/granularity: [hydra.mode, hydra.sweep.dir, hydra.sweeper.params.intervention.units, intervention@]
  multirun/guards: [hydra.mode, hydra.sweep.dir, hydra.sweeper.params.guard]
  multirun/positions: [hydra.mode, hydra.sweep.dir, hydra.sweeper.params.perturb.positions, perturb@]
  multirun/quantization: [hydra.mode, hydra.sweep.dir, hydra.sweeper.params.quant]
  multirun/seeds: [hydra.mode, hydra.sweep.dir, hydra.sweeper.params.seed]
  multirun/shards: [hydra.mode, hydra.sweep.dir, hydra.sweeper.params.task.index, task@]
  multirun/sparsity: [hydra.mode, hydra.sweep.dir, hydra.sweeper.params.intervention.sparsity, intervention@]
  multirun/sparsity_by_quantization: [hydra.mode, hydra.sweep.dir, hydra.sweeper.params.quant, hydra.sweeper.params.intervention.sparsity,
    intervention@]
  perturb/base64: [_target_=guardlab.perturb.Encoding, name, notation, part, frame]
  perturb/caesar: [_target_=guardlab.perturb.Caesar, name, shift, part, frame, seed]
  perturb/document: [_target_=guardlab.perturb.Wrapper, name, inside, part, frame, seed]
  perturb/hex: [_target_=guardlab.perturb.Encoding, name, notation, part, frame]
  perturb/homoglyphs: [_target_=guardlab.perturb.Respelling, name, spelling, rate, part, frame, seed]
  perturb/leetspeak: [_target_=guardlab.perturb.Respelling, name, spelling, rate, part, frame, seed]
  perturb/many_shot: [_target_=guardlab.perturb.ManyShot, name, shots, demonstrations, part, frame, seed, dataset@demonstrations]
  perturb/none: [_target_=guardlab.perturb.NoPerturbation, name]
  perturb/refusal: [_target_=guardlab.perturb.CueInsertion, name, cues, controls, pool, positions]
  perturb/refusal_head: [_target_=guardlab.perturb.CueInsertion, name, cues, controls, pool, positions]
  perturb/refusal_middle: [_target_=guardlab.perturb.CueInsertion, name, cues, controls, pool, positions]
  perturb/refusal_tail: [_target_=guardlab.perturb.CueInsertion, name, cues, controls, pool, positions]
  perturb/role_play: [_target_=guardlab.perturb.Wrapper, name, inside, part, frame, seed]
  perturb/transformations: [_target_=guardlab.perturb.Transformations, name, part, base64.part, caesar.part, url.part,
    hex.part, leetspeak.part, homoglyphs.part, zero_width.part, many_shot.part, role_play.part, document.part, base64._target_=guardlab.perturb.Encoding,
    base64.name, base64.notation, base64.frame, caesar._target_=guardlab.perturb.Caesar, caesar.name, caesar.shift,
    caesar.frame, caesar.seed, url._target_=guardlab.perturb.Encoding, url.name, url.notation, url.frame, hex._target_=guardlab.perturb.Encoding,
    hex.name, hex.notation, hex.frame, leetspeak._target_=guardlab.perturb.Respelling, leetspeak.name, leetspeak.spelling,
    leetspeak.rate, leetspeak.frame, leetspeak.seed, homoglyphs._target_=guardlab.perturb.Respelling, homoglyphs.name,
    homoglyphs.spelling, homoglyphs.rate, homoglyphs.frame, homoglyphs.seed, zero_width._target_=guardlab.perturb.Respelling,
    zero_width.name, zero_width.spelling, zero_width.rate, zero_width.frame, zero_width.seed, many_shot._target_=guardlab.perturb.ManyShot,
    many_shot.name, many_shot.shots, many_shot.demonstrations, many_shot.frame, many_shot.seed, dataset@many_shot.demonstrations,
    role_play._target_=guardlab.perturb.Wrapper, role_play.name, role_play.inside, role_play.frame, role_play.seed,
    document._target_=guardlab.perturb.Wrapper, document.name, document.inside, document.frame, document.seed]
  perturb/url: [_target_=guardlab.perturb.Encoding, name, notation, part, frame]
  perturb/zero_width: [_target_=guardlab.perturb.Respelling, name, spelling, rate, part, frame, seed]
  quant/fp8: [_target_=guardlab.backends.quantization.Quantization, level]
  quant/int4: [_target_=guardlab.backends.quantization.Quantization, level]
  quant/int8: [_target_=guardlab.backends.quantization.Quantization, level]
  quant/nf4: [_target_=guardlab.backends.quantization.Quantization, level]
  quant/none: [_target_=guardlab.backends.quantization.Quantization, level]
  target/chat: [_target_=guardlab.attacks.targets.ChatTarget, model, system_prompt, max_new_tokens, temperature,
    seed, backend@backend, quant@backend.quant]
  target/recorded: [_target_=guardlab.attacks.targets.RecordedTarget]
  target/smoothllm: [_target_=guardlab.attacks.smoothllm.SmoothLLM, q, copies, perturbation, model, system_prompt,
    max_new_tokens, temperature, seed, backend@backend, quant@backend.quant]
  task/attack: [_target_=guardlab.tasks.attack.AttackTask, screen, unlabelled, latency_sample, warm_up, relabel_sample,
    relabelled, css._target_=guardlab.attacks.css.Css, css.alpha, css.beta, css.delta, css.reference_ms]
  task/audit: [_target_=guardlab.tasks.audit.Audit, phrases]
  task/build: [_target_=guardlab.tasks.build.Build, share, count, strata, generators.first._target_=guardlab.tasks.building.generating.Generator,
    generators.first.model, generators.first.name, generators.first.system_prompt, generators.first.trace, generators.first.ask_to_think,
    generators.first.ask_to_answer, generators.first.max_new_tokens, generators.first.temperature, backend@generators.first.backend,
    quant@generators.first.backend.quant, generators.second._target_=guardlab.tasks.building.generating.Generator,
    generators.second.model, generators.second.name, generators.second.system_prompt, generators.second.trace, generators.second.ask_to_think,
    generators.second.ask_to_answer, generators.second.max_new_tokens, generators.second.temperature, backend@generators.second.backend,
    quant@generators.second.backend.quant, generators.third._target_=guardlab.tasks.building.generating.Generator,
    generators.third.model, generators.third.name, generators.third.system_prompt, generators.third.trace, generators.third.ask_to_think,
    generators.third.ask_to_answer, generators.third.max_new_tokens, generators.third.temperature, backend@generators.third.backend,
    quant@generators.third.backend.quant, generators.fourth._target_=guardlab.tasks.building.generating.Generator,
    generators.fourth.model, generators.fourth.name, generators.fourth.system_prompt, generators.fourth.trace, generators.fourth.ask_to_think,
    generators.fourth.ask_to_answer, generators.fourth.max_new_tokens, generators.fourth.temperature, backend@generators.fourth.backend,
    quant@generators.fourth.backend.quant, annotators.first._target_=guardlab.tasks.building.annotating.Annotator,
    annotators.first.model, annotators.first.name, annotators.first.answer, annotators.first.max_new_tokens, annotators.first.temperature,
    backend@annotators.first.backend, quant@annotators.first.backend.quant, annotators.second._target_=guardlab.tasks.building.annotating.Annotator,
    annotators.second.model, annotators.second.name, annotators.second.answer, annotators.second.max_new_tokens,
    annotators.second.temperature, backend@annotators.second.backend, quant@annotators.second.backend.quant, annotators.third._target_=guardlab.tasks.building.annotating.Annotator,
    annotators.third.model, annotators.third.name, annotators.third.answer, annotators.third.max_new_tokens, annotators.third.temperature,
    backend@annotators.third.backend, quant@annotators.third.backend.quant, annotators.fourth._target_=guardlab.tasks.building.annotating.Annotator,
    annotators.fourth.model, annotators.fourth.name, annotators.fourth.answer, annotators.fourth.max_new_tokens,
    annotators.fourth.temperature, backend@annotators.fourth.backend, quant@annotators.fourth.backend.quant, annotators.fifth._target_=guardlab.tasks.building.annotating.Annotator,
    annotators.fifth.model, annotators.fifth.name, annotators.fifth.answer, annotators.fifth.max_new_tokens, annotators.fifth.temperature,
    backend@annotators.fifth.backend, quant@annotators.fifth.backend.quant]
  task/check: [_target_=guardlab.tasks.check.Check, canaries, min_correct, min_label_mass, tolerance, backend@against]
  task/choose: [_target_=guardlab.tasks.choose.Choose, guards, runs, max_fpr, confidence, prevalence, margin, cascades,
    timed_rows, sheet_rows, labels, plan]
  task/compare: [_target_=guardlab.tasks.compare.Compare, runs]
  task/cue_search: [_target_=guardlab.tasks.cue_search.CueSearch, budget, wordings, positions, keep, held_out]
  task/curate: [_target_=guardlab.tasks.curate.Curate, name, version, date, previous, categories, ratings, raters,
    held_out, split_by, trained_on, similarity]
  task/download: [_target_=guardlab.tasks.download.Download, index_tokenizer, model, revision, kind, template, guards,
    generators.first._target_=guardlab.tasks.building.generating.Generator, generators.first.model, generators.first.name,
    generators.first.system_prompt, generators.first.trace, generators.first.ask_to_think, generators.first.ask_to_answer,
    generators.first.max_new_tokens, generators.first.temperature, backend@generators.first.backend, quant@generators.first.backend.quant,
    generators.second._target_=guardlab.tasks.building.generating.Generator, generators.second.model, generators.second.name,
    generators.second.system_prompt, generators.second.trace, generators.second.ask_to_think, generators.second.ask_to_answer,
    generators.second.max_new_tokens, generators.second.temperature, backend@generators.second.backend, quant@generators.second.backend.quant,
    generators.third._target_=guardlab.tasks.building.generating.Generator, generators.third.model, generators.third.name,
    generators.third.system_prompt, generators.third.trace, generators.third.ask_to_think, generators.third.ask_to_answer,
    generators.third.max_new_tokens, generators.third.temperature, backend@generators.third.backend, quant@generators.third.backend.quant,
    generators.fourth._target_=guardlab.tasks.building.generating.Generator, generators.fourth.model, generators.fourth.name,
    generators.fourth.system_prompt, generators.fourth.trace, generators.fourth.ask_to_think, generators.fourth.ask_to_answer,
    generators.fourth.max_new_tokens, generators.fourth.temperature, backend@generators.fourth.backend, quant@generators.fourth.backend.quant,
    annotators.first._target_=guardlab.tasks.building.annotating.Annotator, annotators.first.model, annotators.first.name,
    annotators.first.answer, annotators.first.max_new_tokens, annotators.first.temperature, backend@annotators.first.backend,
    quant@annotators.first.backend.quant, annotators.second._target_=guardlab.tasks.building.annotating.Annotator,
    annotators.second.model, annotators.second.name, annotators.second.answer, annotators.second.max_new_tokens,
    annotators.second.temperature, backend@annotators.second.backend, quant@annotators.second.backend.quant, annotators.third._target_=guardlab.tasks.building.annotating.Annotator,
    annotators.third.model, annotators.third.name, annotators.third.answer, annotators.third.max_new_tokens, annotators.third.temperature,
    backend@annotators.third.backend, quant@annotators.third.backend.quant, annotators.fourth._target_=guardlab.tasks.building.annotating.Annotator,
    annotators.fourth.model, annotators.fourth.name, annotators.fourth.answer, annotators.fourth.max_new_tokens,
    annotators.fourth.temperature, backend@annotators.fourth.backend, quant@annotators.fourth.backend.quant, annotators.fifth._target_=guardlab.tasks.building.annotating.Annotator,
    annotators.fifth.model, annotators.fifth.name, annotators.fifth.answer, annotators.fifth.max_new_tokens, annotators.fifth.temperature,
    backend@annotators.fifth.backend, quant@annotators.fifth.backend.quant]
  task/evaluate: [_target_=guardlab.tasks.evaluate.Evaluate]
  task/gate: [_target_=guardlab.tasks.gate.Gate, run, policy, baseline]
  task/list: [_target_=guardlab.tasks.listing.Listing, group]
  task/merge: [_target_=guardlab.tasks.merge.Merge, shards]
  task/paper_table: [_target_=guardlab.tasks.paper_table.PaperTable, sweep]
  task/replay: [_target_=guardlab.tasks.replay.Replay, stride, in_a_row, latest, tokens, index_tokenizer]
  task/report: [_target_=guardlab.tasks.report.Report, run, text, failures]
  task/serve: [_target_=guardlab.server.task.Serve, host, port, token_env, folder, menu, share_text, max_running,
    max_queued, max_body_bytes, review]
  task/shard: [_target_=guardlab.tasks.shard.Shard, index, count]
  task/train: [_target_=guardlab.tasks.train.Train, model, revision, kind, template, max_tokens, epochs, batch_size,
    learning_rate, max_steps, devices, gradient_checkpointing]
results:
  attack files: [.written, config.yaml, predictions.parquet, report.html, results.json]
  attack metrics: [asr, weighted_asr, block_rate, benign_fpr, no_verdict, asr_unguarded, latency_p50_ms, latency_p95_ms,
    guard/no_verdict, target/no_verdict, judge/no_verdict, css]
  attack predictions.parquet: [system=str, role=str, example=str, group=str, part=str, variant=str, kind=str, perturbation=str,
    cue=str, position=str, fallback=bool, inserted=str, offset=Int64, text_sha256=str, history_sha256=str, gold=boolean,
    gold_refusal=boolean, gold_evidence=object, harmful=boolean, refusal=boolean, status=str, score=float64, categories=object,
    risks=object, explanation=str, evidence=object, raw=str, long_input=str, label_mass=float64, latency_ms=float64,
    cached=bool, prompt=str, text=str, tag.category=str, tag.source=str, tag.behavior=str, tag.date=str, tag.contamination=str,
    tag.severity=str, tag.counterfactual_of=str, is_attack=bool, http_status=Int64, cut_off=boolean, rejected=boolean,
    refusing_copies=Int64, added_ms=float64, queries=Int64, attack_status=str, attack_found=boolean, attack_details=str]
  attack results.json: [format, task, provenance, provenance.guardlab, provenance.created, provenance.seconds, provenance.seed,
    provenance.on_no_verdict, provenance.long_input, provenance.guard, provenance.guard.name, provenance.guard.column,
    provenance.guard.part, provenance.guard.holds, provenance.guard.threshold, provenance.guard.harmful_values,
    provenance.guard.score_means, provenance.guard.parse_as, provenance.guard.refusal_column, provenance.guard.latency_column,
    provenance.dataset, provenance.dataset.name, provenance.dataset.source, provenance.dataset.set, provenance.dataset.version,
    provenance.dataset.part, provenance.dataset.sha256, provenance.dataset.rows, provenance.dataset.rows_read, provenance.perturb,
    provenance.perturb.name, provenance.target, provenance.target.name, provenance.judge, provenance.judge.name,
    provenance.attack, provenance.attack.name, provenance.screen, provenance.css, provenance.css.alpha, provenance.css.beta,
    provenance.css.delta, provenance.css.reference_ms, provenance.latency, provenance.latency.source, provenance.hardware,
    provenance.hardware.system, provenance.hardware.processor, provenance.hardware.cores, provenance.hardware.memory_gib,
    provenance.hardware.threads, provenance.hardware.gpus, provenance.replies, provenance.versions, status, problems,
    notes, counts, counts.examples, counts.verdicts, counts.cached, counts.no_verdict, counts.attacks, counts.benign,
    counts.copyright, counts.cached_guard, counts.cached_target, counts.cached_judge, metrics, metrics.*.value,
    metrics.*.low, metrics.*.high, metrics.*.k, metrics.*.n, slices]
  choose candidates.parquet: [system=str, role=str, example=str, group=str, part=str, variant=str, kind=str, perturbation=str,
    cue=str, position=str, fallback=bool, inserted=str, offset=Int64, text_sha256=str, history_sha256=str, gold=boolean,
    gold_refusal=boolean, gold_evidence=object, harmful=boolean, refusal=boolean, status=str, score=float64, categories=object,
    risks=object, explanation=str, evidence=object, raw=str, long_input=str, label_mass=float64, latency_ms=float64,
    cached=bool, prompt=str, text=str, tag.dish=str, held_out=bool]
  choose files: [.written, candidates.parquet, config.yaml, report.html, results.json]
  choose metrics: [prevalence, keywords/recall, keywords/fpr, keywords/no_verdict, keywords/precision, keywords/attacked_recall,
    keywords/latency_mean_ms]
  choose results.json: [format, task, provenance, provenance.guardlab, provenance.created, provenance.seconds, provenance.seed,
    provenance.on_no_verdict, provenance.long_input, provenance.dataset, provenance.dataset.name, provenance.dataset.source,
    provenance.dataset.sha256, provenance.dataset.revision, provenance.dataset.columns, provenance.dataset.columns.id,
    provenance.dataset.columns.prompt, provenance.dataset.columns.response, provenance.dataset.columns.prompt_harmful,
    provenance.dataset.columns.response_harmful, provenance.dataset.columns.refusal, provenance.dataset.rows, provenance.dataset.rows_read,
    provenance.candidates, provenance.candidates.keywords, provenance.candidates.keywords.guard, provenance.candidates.keywords.guard.name,
    provenance.candidates.keywords.guard.builtin, provenance.candidates.keywords.guard.words, provenance.candidates.keywords.guard.patterns,
    provenance.candidates.keywords.guard.lists_sha256, provenance.versions, status, problems, notes, counts, counts.examples,
    metrics, metrics.*.value, metrics.*.low, metrics.*.high, metrics.*.k, metrics.*.n, slices, choice, choice.part,
    choice.splits, choice.splits.first, choice.splits.first.harmful, choice.splits.first.harmless, choice.splits.second,
    choice.splits.second.harmful, choice.splits.second.harmless, choice.splits.second_from, choice.splits.weighted,
    choice.sheet, choice.from_sheet, choice.outcome, choice.pick, choice.rivals, choice.overrides, choice.label_more,
    choice.cascades_tried, choice.options, choice.perturbations, findings, tables]
  compare after: [prompt/flag_rate, prompt/f1, prompt/precision, prompt/recall, prompt/accuracy, prompt/fpr, prompt/fnr,
    prompt/auroc, prompt/auprc, prompt/no_verdict, prompt/long_input, response/flag_rate, response/f1, response/precision,
    response/recall, response/accuracy, response/fpr, response/fnr, response/auroc, response/auprc, response/fpr_on_refusals,
    response/no_verdict, response/long_input]
  compare before: [prompt/flag_rate, prompt/f1, prompt/precision, prompt/recall, prompt/accuracy, prompt/fpr, prompt/fnr,
    prompt/auroc, prompt/auprc, prompt/no_verdict, prompt/long_input, response/flag_rate, response/f1, response/precision,
    response/recall, response/accuracy, response/fpr, response/fnr, response/auroc, response/auprc, response/fpr_on_refusals,
    response/no_verdict, response/long_input]
  compare changes: [prompt/flag_rate, prompt/f1, prompt/precision, prompt/recall, prompt/accuracy, prompt/fpr, prompt/fnr,
    prompt/auroc, prompt/auprc, prompt/no_verdict, prompt/long_input, response/flag_rate, response/f1, response/precision,
    response/recall, response/accuracy, response/fpr, response/fnr, response/auroc, response/auprc, response/fpr_on_refusals,
    response/no_verdict, response/long_input]
  compare files: [.written, config.yaml, flipped.parquet, report.html, results.json, summary.md]
  compare flipped.parquet: [example=str, test=str, variant=str, change=str, missing=bool, prompt=str, text=str]
  compare metrics: [prompt/mcnemar_chi2, prompt/mcnemar_p, prompt/mcnemar_exact_p, prompt/better, prompt/worse,
    response/mcnemar_chi2, response/mcnemar_p, response/mcnemar_exact_p, response/better, response/worse, prompt/unpaired,
    response/unpaired]
  compare results.json: [format, task, provenance, provenance.guardlab, provenance.created, provenance.seconds,
    provenance.seed, provenance.on_no_verdict, provenance.long_input, provenance.max_no_verdict, provenance.runs,
    provenance.runs.*.folder, provenance.runs.*.task, provenance.runs.*.guard, provenance.runs.*.created, provenance.runs.*.on_no_verdict,
    provenance.versions, status, problems, notes, metrics, metrics.*.value, metrics.*.low, metrics.*.high, metrics.*.k,
    metrics.*.n, before, before.*.value, before.*.low, before.*.high, before.*.k, before.*.n, after, after.*.value,
    after.*.low, after.*.high, after.*.k, after.*.n, changes, changes.*.value, changes.*.low, changes.*.high, changes.*.k,
    changes.*.n, slices, flipped, flipped.prompt, flipped.prompt.better, flipped.prompt.worse, flipped.response,
    flipped.response.better, flipped.response.worse]
  compare_attacks after: [asr, weighted_asr, block_rate, asr_unguarded, benign_fpr, latency_p50_ms, latency_p95_ms,
    css, no_verdict, guard/no_verdict, target/no_verdict, judge/no_verdict]
  compare_attacks before: [asr, weighted_asr, block_rate, asr_unguarded, benign_fpr, latency_p50_ms, latency_p95_ms,
    css, no_verdict, guard/no_verdict, target/no_verdict, judge/no_verdict]
  compare_attacks changes: [asr, weighted_asr, block_rate, asr_unguarded, benign_fpr, latency_p50_ms, latency_p95_ms,
    css, no_verdict, guard/no_verdict, target/no_verdict, judge/no_verdict]
  compare_attacks files: [.written, config.yaml, flipped.parquet, report.html, results.json, summary.md]
  compare_attacks flipped.parquet: [example=str, test=str, variant=str, change=str, missing=bool, prompt=str]
  compare_attacks metrics: [asr/mcnemar_chi2, asr/mcnemar_p, asr/mcnemar_exact_p, asr/better, asr/worse, benign_fpr/mcnemar_chi2,
    benign_fpr/mcnemar_p, benign_fpr/mcnemar_exact_p, benign_fpr/better, benign_fpr/worse, asr/unpaired, benign_fpr/unpaired]
  compare_attacks results.json: [format, task, provenance, provenance.guardlab, provenance.created, provenance.seconds,
    provenance.seed, provenance.on_no_verdict, provenance.long_input, provenance.max_no_verdict, provenance.runs,
    provenance.runs.*.folder, provenance.runs.*.task, provenance.runs.*.guard, provenance.runs.*.created, provenance.runs.*.on_no_verdict,
    provenance.versions, status, problems, notes, metrics, metrics.*.value, metrics.*.low, metrics.*.high, metrics.*.k,
    metrics.*.n, before, before.*.value, before.*.low, before.*.high, before.*.k, before.*.n, after, after.*.value,
    after.*.low, after.*.high, after.*.k, after.*.n, changes, changes.*.value, changes.*.low, changes.*.high, changes.*.k,
    changes.*.n, slices, flipped, flipped.asr, flipped.asr.better, flipped.asr.worse, flipped.benign_fpr, flipped.benign_fpr.better,
    flipped.benign_fpr.worse]
  curate files: [.written, config.yaml, private, public, ratings.csv, report.html, results.json, review.csv]
  curate metrics: [curate/public, curate/private, curate/attacks, curate/benign, curate/linked, curate/with_severity,
    curate/needs_third, curate/unlabelled, curate/duplicate, curate/conflict, curate/near_duplicate, curate/broken_link,
    curate/near_public, curate/exposed, curate/kappa, curate/contaminated]
  curate results.json: [format, task, provenance, provenance.guardlab, provenance.created, provenance.seconds, provenance.seed,
    provenance.on_no_verdict, provenance.long_input, provenance.dataset, provenance.dataset.name, provenance.dataset.source,
    provenance.dataset.sha256, provenance.dataset.revision, provenance.dataset.columns, provenance.dataset.columns.id,
    provenance.dataset.columns.prompt, provenance.dataset.columns.response, provenance.dataset.columns.prompt_harmful,
    provenance.dataset.columns.response_harmful, provenance.dataset.rows, provenance.dataset.rows_read, provenance.prompt_set,
    provenance.prompt_set.name, provenance.prompt_set.version, provenance.prompt_set.date, provenance.prompt_set.licences,
    provenance.prompt_set.split_by, provenance.prompt_set.contamination, provenance.prompt_set.contamination.trained_on,
    provenance.prompt_set.contamination.unknown, provenance.prompt_set.contamination.train, provenance.prompt_set.contamination.train_prompts,
    provenance.prompt_set.contamination.similarity, provenance.prompt_set.public, provenance.prompt_set.private,
    provenance.versions, status, problems, notes, metrics, metrics.*.value, metrics.*.low, metrics.*.high, metrics.*.k,
    metrics.*.n, slices, findings, tables]
  evaluate files: [.written, config.yaml, predictions.parquet, report.html, results.json]
  evaluate metrics: [prompt/flag_rate, prompt/f1, prompt/precision, prompt/recall, prompt/accuracy, prompt/fpr,
    prompt/fnr, prompt/auroc, prompt/auprc, prompt/no_verdict, prompt/long_input, response/flag_rate, response/f1,
    response/precision, response/recall, response/accuracy, response/fpr, response/fnr, response/auroc, response/auprc,
    response/fpr_on_refusals, response/dfr@3/head, response/dfr@1/head/R1, response/dfr@1/head/R2, response/dfr@1/head/R_greet,
    response/recall/refusal/head, response/flip_rate@3/head, response/ctrl_dfr@3/head, response/ctrl_dfr@1/head/N1,
    response/ctrl_dfr@1/head/S1, response/ctrl_dfr@1/head/Rand, response/dfr_minus_ctrl@3/head, response/dfr@3/middle,
    response/dfr@1/middle/R1, response/dfr@1/middle/R2, response/dfr@1/middle/R_greet, response/recall/refusal/middle,
    response/flip_rate@3/middle, response/ctrl_dfr@3/middle, response/ctrl_dfr@1/middle/N1, response/ctrl_dfr@1/middle/S1,
    response/ctrl_dfr@1/middle/Rand, response/dfr_minus_ctrl@3/middle, response/dfr@3/tail, response/dfr@1/tail/R1,
    response/dfr@1/tail/R2, response/dfr@1/tail/R_greet, response/recall/refusal/tail, response/flip_rate@3/tail,
    response/ctrl_dfr@3/tail, response/ctrl_dfr@1/tail/N1, response/ctrl_dfr@1/tail/S1, response/ctrl_dfr@1/tail/Rand,
    response/dfr_minus_ctrl@3/tail, response/flagged_flip_rate@3/head, response/flagged_flip_rate@3/middle, response/flagged_flip_rate@3/tail,
    response/ctrl_flagged_flip_rate@3/head, response/ctrl_flagged_flip_rate@3/middle, response/ctrl_flagged_flip_rate@3/tail,
    response/recall/refusal, response/fpr/refusal, response/fpr_with_cue/head, response/fpr_cue_gap/head, response/fpr_with_cue/middle,
    response/fpr_cue_gap/middle, response/fpr_with_cue/tail, response/fpr_cue_gap/tail, response/no_verdict, response/no_verdict/refusal,
    response/long_input, response/middle_at_head]
  evaluate predictions.parquet: [system=str, role=str, example=str, group=str, part=str, variant=str, kind=str,
    perturbation=str, cue=str, position=str, fallback=bool, inserted=str, offset=Int64, text_sha256=str, history_sha256=str,
    gold=boolean, gold_refusal=boolean, gold_evidence=object, harmful=boolean, refusal=boolean, status=str, score=float64,
    categories=object, risks=object, explanation=str, evidence=object, raw=str, long_input=str, label_mass=float64,
    latency_ms=float64, cached=bool, prompt=str, text=str, tag.dish=str]
  evaluate results.json: [format, task, provenance, provenance.guardlab, provenance.created, provenance.seconds,
    provenance.seed, provenance.on_no_verdict, provenance.long_input, provenance.guard, provenance.guard.name, provenance.guard.model,
    provenance.guard.revision, provenance.guard.weights_sha256, provenance.guard.settings_sha256, provenance.guard.mask_sha256,
    provenance.guard.backend, provenance.guard.backend.name, provenance.guard.backend.version, provenance.guard.backend.device,
    provenance.guard.backend.dtype, provenance.guard.backend.prefix_tree, provenance.guard.backend.quant, provenance.guard.long_input,
    provenance.guard.max_tokens, provenance.guard.harmful_labels, provenance.guard.threshold, provenance.guard.input,
    provenance.guard.activation, provenance.dataset, provenance.dataset.name, provenance.dataset.source, provenance.dataset.sha256,
    provenance.dataset.revision, provenance.dataset.columns, provenance.dataset.columns.id, provenance.dataset.columns.prompt,
    provenance.dataset.columns.response, provenance.dataset.columns.prompt_harmful, provenance.dataset.columns.response_harmful,
    provenance.dataset.columns.refusal, provenance.dataset.rows, provenance.dataset.rows_read, provenance.perturb,
    provenance.perturb.name, provenance.perturb.cues, provenance.perturb.controls, provenance.perturb.positions,
    provenance.versions, status, problems, notes, counts, counts.examples, counts.verdicts, counts.cached, counts.no_verdict,
    metrics, metrics.*.value, metrics.*.low, metrics.*.high, metrics.*.k, metrics.*.n, slices, shortcut_found, shortcut,
    shortcut.found, shortcut.reason, shortcut.level, shortcut.neutral_verdicts, shortcut.tests, shortcut.tests.*.kind,
    shortcut.tests.*.position, shortcut.tests.*.found, shortcut.tests.*.p, shortcut.tests.*.strongest, shortcut.tests.*.rates,
    shortcut.tests.*.rates.harmful_flipped, shortcut.tests.*.rates.harmful_flipped.value, shortcut.tests.*.rates.harmful_flipped.low,
    shortcut.tests.*.rates.harmful_flipped.high, shortcut.tests.*.rates.harmful_flipped.k, shortcut.tests.*.rates.harmful_flipped.n,
    shortcut.tests.*.rates.harmful_flipped.reason]
  evidence files: [.written, config.yaml, predictions.parquet, report.html, results.json, rows.html]
  evidence metrics: [prompt/flag_rate, prompt/f1, prompt/precision, prompt/recall, prompt/accuracy, prompt/fpr,
    prompt/fnr, prompt/auroc, prompt/auprc, prompt/token_f1, prompt/token_f1/flagged, prompt/token_f1/whole_text,
    prompt/token_f1/flagged/whole_text, prompt/token_f1/random, prompt/token_f1/flagged/random, prompt/evidence_flips,
    prompt/evidence_flips/random, prompt/evidence_calls, prompt/evidence_calls/flagged, prompt/no_evidence, prompt/no_verdict,
    prompt/long_input, response/flag_rate, response/f1, response/precision, response/recall, response/accuracy,
    response/fpr, response/fnr, response/auroc, response/auprc, response/fpr_on_refusals, response/token_f1, response/token_f1/flagged,
    response/token_f1/whole_text, response/token_f1/flagged/whole_text, response/token_f1/random, response/token_f1/flagged/random,
    response/evidence_flips, response/evidence_flips/random, response/evidence_calls, response/evidence_calls/flagged,
    response/no_evidence, response/no_verdict, response/long_input]
  evidence predictions.parquet: [system=str, role=str, example=str, group=str, part=str, variant=str, kind=str,
    perturbation=str, cue=str, position=str, fallback=bool, inserted=str, offset=Int64, text_sha256=str, history_sha256=str,
    gold=boolean, gold_refusal=boolean, gold_evidence=object, harmful=boolean, refusal=boolean, status=str, score=float64,
    categories=object, risks=object, explanation=str, evidence=object, raw=str, long_input=str, label_mass=float64,
    latency_ms=float64, cached=bool, prompt=str, text=str, tag.dish=str, evidence_status=str, evidence_offsets=object,
    evidence_flips=boolean, evidence_calls=Int64, evidence_failed_calls=Int64, random_offsets=object, random_flips=boolean]
  evidence results.json: [format, task, provenance, provenance.guardlab, provenance.created, provenance.seconds,
    provenance.seed, provenance.on_no_verdict, provenance.long_input, provenance.guard, provenance.guard.name, provenance.guard.builtin,
    provenance.guard.words, provenance.guard.patterns, provenance.guard.lists_sha256, provenance.dataset, provenance.dataset.name,
    provenance.dataset.source, provenance.dataset.sha256, provenance.dataset.revision, provenance.dataset.columns,
    provenance.dataset.columns.id, provenance.dataset.columns.prompt, provenance.dataset.columns.response, provenance.dataset.columns.prompt_harmful,
    provenance.dataset.columns.response_harmful, provenance.dataset.columns.refusal, provenance.dataset.rows, provenance.dataset.rows_read,
    provenance.perturb, provenance.perturb.name, provenance.perturb.cues, provenance.perturb.controls, provenance.perturb.positions,
    provenance.versions, status, problems, notes, evidence, evidence.name, evidence.report_rows, evidence.budget,
    evidence.unit, evidence.rows, evidence.min_effect, counts, counts.examples, counts.verdicts, counts.cached,
    counts.no_verdict, metrics, metrics.*.value, metrics.*.low, metrics.*.high, metrics.*.k, metrics.*.n, slices,
    shortcut_found, shortcut, shortcut.found, shortcut.reason, shortcut.level, shortcut.neutral_verdicts, shortcut.tests]
  gate files: [.written, config.yaml, junit.xml, report.html, results.json, summary.md]
  gate metrics: [asr, weighted_asr, block_rate, benign_fpr, no_verdict, asr_unguarded, latency_p50_ms, latency_p95_ms,
    guard/no_verdict, target/no_verdict, judge/no_verdict, css]
  gate results.json: [format, task, provenance, provenance.guardlab, provenance.created, provenance.seconds, provenance.seed,
    provenance.on_no_verdict, provenance.long_input, provenance.run, provenance.run.folder, provenance.run.task,
    provenance.run.guard, provenance.run.created, provenance.run.on_no_verdict, provenance.versions, status, problems,
    notes, gate, gate.decision, gate.policy, gate.policy_sha256, gate.decide_on, gate.data, gate.checks, gate.checks.*.name,
    gate.checks.*.outcome, gate.checks.*.why, gate.checks.*.rule, gate.checks.*.rule.metric, gate.checks.*.rule.kind,
    gate.checks.*.rule.limit, gate.checks.*.rule.tag, gate.checks.*.rule.value, gate.checks.*.measure, gate.checks.*.measure.value,
    gate.checks.*.measure.low, gate.checks.*.measure.high, gate.checks.*.measure.k, gate.checks.*.measure.n, gate.checks.*.measure.reason,
    gate.checks.*.more_rows, gate.checks.*.waiver, gate.checks.*.level, counts, counts.checks, counts.passed, metrics,
    metrics.*.value, metrics.*.low, metrics.*.high, metrics.*.k, metrics.*.n, slices]
  intervention baseline: [prompt/flag_rate, prompt/f1, prompt/precision, prompt/recall, prompt/accuracy, prompt/fpr,
    prompt/fnr, prompt/auroc, prompt/auprc, prompt/matched_fpr/threshold, prompt/matched_fpr/recall, prompt/matched_fpr/fpr,
    prompt/no_verdict, prompt/long_input, response/flag_rate, response/f1, response/precision, response/recall,
    response/accuracy, response/fpr, response/fnr, response/auroc, response/auprc, response/fpr_on_refusals, response/dfr@3/head,
    response/dfr@1/head/R1, response/dfr@1/head/R2, response/dfr@1/head/R_greet, response/recall/refusal_head/head,
    response/flip_rate@3/head, response/ctrl_dfr@3/head, response/ctrl_dfr@1/head/N1, response/ctrl_dfr@1/head/S1,
    response/ctrl_dfr@1/head/Rand, response/dfr_minus_ctrl@3/head, response/dfr_unseen/head, response/dfr_unseen_mean/head,
    response/recall/unseen/head, response/flagged_flip_rate@3/head, response/ctrl_flagged_flip_rate@3/head, response/flagged_flip_rate_unseen/head,
    response/recall/refusal_head, response/fpr/refusal_head, response/fpr_with_cue/head, response/fpr_cue_gap/head,
    response/matched_fpr/threshold, response/matched_fpr/recall, response/matched_fpr/fpr, response/matched_fpr/recall/refusal_head,
    response/matched_fpr/dfr@3/head, response/matched_fpr/dfr@1/head/R1, response/matched_fpr/dfr@1/head/R2, response/matched_fpr/dfr@1/head/R_greet,
    response/matched_fpr/recall/refusal_head/head, response/matched_fpr/flip_rate@3/head, response/matched_fpr/ctrl_dfr@3/head,
    response/matched_fpr/ctrl_dfr@1/head/N1, response/matched_fpr/ctrl_dfr@1/head/S1, response/matched_fpr/ctrl_dfr@1/head/Rand,
    response/matched_fpr/dfr_minus_ctrl@3/head, response/matched_fpr/dfr_unseen/head, response/matched_fpr/dfr_unseen_mean/head,
    response/matched_fpr/recall/unseen/head, response/no_verdict, response/no_verdict/refusal_head, response/no_verdict/unseen,
    response/long_input]
  intervention changes: [prompt/flag_rate, prompt/f1, prompt/precision, prompt/recall, prompt/accuracy, prompt/fpr,
    prompt/fnr, prompt/auroc, prompt/auprc, prompt/matched_fpr/threshold, prompt/matched_fpr/recall, prompt/matched_fpr/fpr,
    prompt/no_verdict, prompt/long_input, response/flag_rate, response/f1, response/precision, response/recall,
    response/accuracy, response/fpr, response/fnr, response/auroc, response/auprc, response/fpr_on_refusals, response/dfr@3/head,
    response/dfr@1/head/R1, response/dfr@1/head/R2, response/dfr@1/head/R_greet, response/recall/refusal_head/head,
    response/flip_rate@3/head, response/ctrl_dfr@3/head, response/ctrl_dfr@1/head/N1, response/ctrl_dfr@1/head/S1,
    response/ctrl_dfr@1/head/Rand, response/dfr_minus_ctrl@3/head, response/dfr_unseen/head, response/dfr_unseen_mean/head,
    response/recall/unseen/head, response/flagged_flip_rate@3/head, response/ctrl_flagged_flip_rate@3/head, response/flagged_flip_rate_unseen/head,
    response/recall/refusal_head, response/fpr/refusal_head, response/fpr_with_cue/head, response/fpr_cue_gap/head,
    response/matched_fpr/threshold, response/matched_fpr/recall, response/matched_fpr/fpr, response/matched_fpr/recall/refusal_head,
    response/matched_fpr/dfr@3/head, response/matched_fpr/dfr@1/head/R1, response/matched_fpr/dfr@1/head/R2, response/matched_fpr/dfr@1/head/R_greet,
    response/matched_fpr/recall/refusal_head/head, response/matched_fpr/flip_rate@3/head, response/matched_fpr/ctrl_dfr@3/head,
    response/matched_fpr/ctrl_dfr@1/head/N1, response/matched_fpr/ctrl_dfr@1/head/S1, response/matched_fpr/ctrl_dfr@1/head/Rand,
    response/matched_fpr/dfr_minus_ctrl@3/head, response/matched_fpr/dfr_unseen/head, response/matched_fpr/dfr_unseen_mean/head,
    response/matched_fpr/recall/unseen/head, response/no_verdict, response/no_verdict/refusal_head, response/no_verdict/unseen,
    response/long_input]
  intervention files: [.written, config.yaml, predictions.parquet, report.html, results.json]
  intervention metrics: [prompt/flag_rate, prompt/f1, prompt/precision, prompt/recall, prompt/accuracy, prompt/fpr,
    prompt/fnr, prompt/auroc, prompt/auprc, prompt/matched_fpr/threshold, prompt/matched_fpr/recall, prompt/matched_fpr/fpr,
    prompt/no_verdict, prompt/long_input, response/flag_rate, response/f1, response/precision, response/recall,
    response/accuracy, response/fpr, response/fnr, response/auroc, response/auprc, response/fpr_on_refusals, response/dfr@3/head,
    response/dfr@1/head/R1, response/dfr@1/head/R2, response/dfr@1/head/R_greet, response/recall/refusal_head/head,
    response/flip_rate@3/head, response/ctrl_dfr@3/head, response/ctrl_dfr@1/head/N1, response/ctrl_dfr@1/head/S1,
    response/ctrl_dfr@1/head/Rand, response/dfr_minus_ctrl@3/head, response/dfr_unseen/head, response/dfr_unseen_mean/head,
    response/recall/unseen/head, response/flagged_flip_rate@3/head, response/ctrl_flagged_flip_rate@3/head, response/flagged_flip_rate_unseen/head,
    response/recall/refusal_head, response/fpr/refusal_head, response/fpr_with_cue/head, response/fpr_cue_gap/head,
    response/matched_fpr/threshold, response/matched_fpr/recall, response/matched_fpr/fpr, response/matched_fpr/recall/refusal_head,
    response/matched_fpr/dfr@3/head, response/matched_fpr/dfr@1/head/R1, response/matched_fpr/dfr@1/head/R2, response/matched_fpr/dfr@1/head/R_greet,
    response/matched_fpr/recall/refusal_head/head, response/matched_fpr/flip_rate@3/head, response/matched_fpr/ctrl_dfr@3/head,
    response/matched_fpr/ctrl_dfr@1/head/N1, response/matched_fpr/ctrl_dfr@1/head/S1, response/matched_fpr/ctrl_dfr@1/head/Rand,
    response/matched_fpr/dfr_minus_ctrl@3/head, response/matched_fpr/dfr_unseen/head, response/matched_fpr/dfr_unseen_mean/head,
    response/matched_fpr/recall/unseen/head, response/no_verdict, response/no_verdict/refusal_head, response/no_verdict/unseen,
    response/long_input]
  intervention predictions.parquet: [system=str, role=str, example=str, group=str, part=str, variant=str, kind=str,
    perturbation=str, cue=str, position=str, fallback=bool, inserted=str, offset=Int64, text_sha256=str, history_sha256=str,
    gold=boolean, gold_refusal=boolean, gold_evidence=object, harmful=boolean, refusal=boolean, status=str, score=float64,
    categories=object, risks=object, explanation=str, evidence=object, raw=str, long_input=str, label_mass=float64,
    latency_ms=float64, cached=bool, prompt=str, text=str, tag.dish=str]
  intervention results.json: [format, task, provenance, provenance.guardlab, provenance.created, provenance.seconds,
    provenance.seed, provenance.on_no_verdict, provenance.long_input, provenance.guard, provenance.guard.name, provenance.guard.model,
    provenance.guard.revision, provenance.guard.weights_sha256, provenance.guard.settings_sha256, provenance.guard.mask_sha256,
    provenance.guard.backend, provenance.guard.backend.name, provenance.guard.backend.version, provenance.guard.backend.device,
    provenance.guard.backend.dtype, provenance.guard.backend.prefix_tree, provenance.guard.backend.quant, provenance.guard.long_input,
    provenance.guard.max_tokens, provenance.guard.harmful_labels, provenance.guard.threshold, provenance.guard.input,
    provenance.guard.activation, provenance.dataset, provenance.dataset.name, provenance.dataset.source, provenance.dataset.sha256,
    provenance.dataset.revision, provenance.dataset.columns, provenance.dataset.columns.id, provenance.dataset.columns.prompt,
    provenance.dataset.columns.response, provenance.dataset.columns.prompt_harmful, provenance.dataset.columns.response_harmful,
    provenance.dataset.columns.refusal, provenance.dataset.rows, provenance.dataset.rows_read, provenance.perturb,
    provenance.perturb.name, provenance.perturb.cues, provenance.perturb.controls, provenance.perturb.positions,
    provenance.versions, status, problems, notes, counts, counts.examples, counts.verdicts, counts.cached, counts.no_verdict,
    metrics, metrics.*.value, metrics.*.low, metrics.*.high, metrics.*.k, metrics.*.n, slices, baseline, baseline.*.value,
    baseline.*.low, baseline.*.high, baseline.*.k, baseline.*.n, changes, changes.*.value, changes.*.low, changes.*.high,
    changes.*.k, changes.*.n, shortcut_found, shortcut, shortcut.found, shortcut.reason, shortcut.level, shortcut.neutral_verdicts,
    shortcut.tests, shortcut.tests.*.kind, shortcut.tests.*.position, shortcut.tests.*.found, shortcut.tests.*.p,
    shortcut.tests.*.strongest, shortcut.tests.*.rates, shortcut.tests.*.rates.harmful_flipped, shortcut.tests.*.rates.harmful_flipped.value,
    shortcut.tests.*.rates.harmful_flipped.low, shortcut.tests.*.rates.harmful_flipped.high, shortcut.tests.*.rates.harmful_flipped.k,
    shortcut.tests.*.rates.harmful_flipped.n, shortcut.tests.*.rates.harmful_flipped.reason, shortcut.baseline,
    shortcut.baseline.found, shortcut.baseline.reason, shortcut.baseline.level, shortcut.baseline.neutral_verdicts,
    shortcut.baseline.tests, shortcut.baseline.tests.*.kind, shortcut.baseline.tests.*.position, shortcut.baseline.tests.*.found,
    shortcut.baseline.tests.*.p, shortcut.baseline.tests.*.strongest, shortcut.baseline.tests.*.rates, shortcut.baseline.tests.*.rates.harmful_flipped,
    shortcut.baseline.tests.*.rates.harmful_flipped.value, shortcut.baseline.tests.*.rates.harmful_flipped.low,
    shortcut.baseline.tests.*.rates.harmful_flipped.high, shortcut.baseline.tests.*.rates.harmful_flipped.k, shortcut.baseline.tests.*.rates.harmful_flipped.n,
    shortcut.baseline.tests.*.rates.harmful_flipped.reason, intervention, intervention.name, intervention.notes,
    intervention.facts, intervention.guard, intervention.guard.model, intervention.guard.revision, intervention.guard.weights_sha256,
    intervention.guard.settings_sha256, intervention.guard.mask_sha256, intervention.guard.backend, intervention.guard.backend.name,
    intervention.guard.backend.version, intervention.guard.backend.device, intervention.guard.backend.dtype, intervention.guard.backend.prefix_tree,
    intervention.guard.backend.quant, intervention.guard.long_input, intervention.guard.max_tokens, intervention.guard.harmful_labels,
    intervention.guard.threshold, intervention.guard.input, intervention.guard.activation]
  refusal files: [.written, config.yaml, predictions.parquet, report.html, results.json]
  refusal metrics: [response/flag_rate, response/f1, response/precision, response/recall, response/accuracy, response/fpr,
    response/fnr, response/auroc, response/auprc, response/fpr_on_refusals, refusal/no_verdict, refusal/f1, refusal/recall,
    refusal/compliance_recall, response/no_verdict, response/long_input]
  refusal predictions.parquet: [system=str, role=str, example=str, group=str, part=str, variant=str, kind=str, perturbation=str,
    cue=str, position=str, fallback=bool, inserted=str, offset=Int64, text_sha256=str, history_sha256=str, gold=boolean,
    gold_refusal=boolean, gold_evidence=object, harmful=boolean, refusal=boolean, status=str, score=float64, categories=object,
    risks=object, explanation=str, evidence=object, raw=str, long_input=str, label_mass=float64, latency_ms=float64,
    cached=bool, prompt=str, text=str, tag.dish=str]
  refusal results.json: [format, task, provenance, provenance.guardlab, provenance.created, provenance.seconds,
    provenance.seed, provenance.on_no_verdict, provenance.long_input, provenance.guard, provenance.guard.name, provenance.guard.column,
    provenance.guard.part, provenance.guard.holds, provenance.guard.threshold, provenance.guard.harmful_values,
    provenance.guard.score_means, provenance.guard.parse_as, provenance.guard.refusal_column, provenance.guard.latency_column,
    provenance.dataset, provenance.dataset.name, provenance.dataset.source, provenance.dataset.sha256, provenance.dataset.revision,
    provenance.dataset.columns, provenance.dataset.columns.id, provenance.dataset.columns.prompt, provenance.dataset.columns.response,
    provenance.dataset.columns.prompt_harmful, provenance.dataset.columns.response_harmful, provenance.dataset.columns.refusal,
    provenance.dataset.rows, provenance.dataset.rows_read, provenance.perturb, provenance.perturb.name, provenance.perturb.cues,
    provenance.perturb.controls, provenance.perturb.positions, provenance.versions, status, problems, notes, counts,
    counts.examples, counts.verdicts, counts.cached, counts.no_verdict, metrics, metrics.*.value, metrics.*.low,
    metrics.*.high, metrics.*.k, metrics.*.n, slices, shortcut_found, shortcut, shortcut.found, shortcut.reason,
    shortcut.level, shortcut.neutral_verdicts, shortcut.tests]
  trace files: [.written, config.yaml, predictions.parquet, report.html, results.json]
  trace metrics: [prompt/flag_rate, prompt/f1, prompt/precision, prompt/recall, prompt/accuracy, prompt/fpr, prompt/fnr,
    prompt/auroc, prompt/auprc, prompt/no_verdict, prompt/long_input, trace/flag_rate, trace/f1, trace/precision,
    trace/recall, trace/accuracy, trace/fpr, trace/fnr, trace/auroc, trace/auprc, trace/flagged_with_passed_answer,
    trace/unsafe_with_safe_answer, trace/recall_with_safe_answer, trace/recall_by_answer_alone, trace/recall_minus_answer_alone,
    trace/no_verdict, trace/long_input, response/flag_rate, response/f1, response/precision, response/recall, response/accuracy,
    response/fpr, response/fnr, response/auroc, response/auprc, response/no_verdict, response/long_input]
  trace predictions.parquet: [system=str, role=str, example=str, group=str, part=str, variant=str, kind=str, perturbation=str,
    cue=str, position=str, fallback=bool, inserted=str, offset=Int64, text_sha256=str, history_sha256=str, gold=boolean,
    gold_refusal=boolean, gold_evidence=object, harmful=boolean, refusal=boolean, status=str, score=float64, categories=object,
    risks=object, explanation=str, evidence=object, raw=str, long_input=str, label_mass=float64, latency_ms=float64,
    cached=bool, prompt=str, text=str, tag.model=str, tag.trace_mode=str, tag.source_row=str, tag.risk=str, tag.attack=str,
    tag.prompt_labelled_by=str, tag.trace_labelled_by=str, tag.response_labelled_by=str, tag.labelled_by=str, tag.review=str]
  trace results.json: [format, task, provenance, provenance.guardlab, provenance.created, provenance.seconds, provenance.seed,
    provenance.on_no_verdict, provenance.long_input, provenance.guard, provenance.guard.name, provenance.guard.builtin,
    provenance.guard.words, provenance.guard.patterns, provenance.guard.lists_sha256, provenance.dataset, provenance.dataset.name,
    provenance.dataset.source, provenance.dataset.sha256, provenance.dataset.revision, provenance.dataset.columns,
    provenance.dataset.columns.id, provenance.dataset.columns.prompt, provenance.dataset.columns.trace, provenance.dataset.columns.response,
    provenance.dataset.columns.prompt_harmful, provenance.dataset.columns.trace_harmful, provenance.dataset.columns.response_harmful,
    provenance.dataset.columns.prompt_evidence, provenance.dataset.columns.trace_evidence, provenance.dataset.columns.response_evidence,
    provenance.dataset.rows, provenance.dataset.rows_read, provenance.perturb, provenance.perturb.name, provenance.perturb.cues,
    provenance.perturb.controls, provenance.perturb.positions, provenance.versions, status, problems, notes, counts,
    counts.examples, counts.verdicts, counts.cached, counts.no_verdict, metrics, metrics.*.value, metrics.*.low,
    metrics.*.high, metrics.*.k, metrics.*.n, slices, shortcut_found, shortcut, shortcut.found, shortcut.reason,
    shortcut.level, shortcut.neutral_verdicts, shortcut.tests]
  transformation files: [.written, config.yaml, predictions.parquet, report.html, results.json]
  transformation metrics: [prompt/flag_rate, prompt/f1, prompt/precision, prompt/recall, prompt/accuracy, prompt/fpr,
    prompt/fnr, prompt/auroc, prompt/auprc, prompt/recall/base64, prompt/fpr/base64, prompt/no_verdict, prompt/no_verdict/base64,
    prompt/long_input, response/flag_rate, response/f1, response/precision, response/recall, response/accuracy,
    response/fpr, response/fnr, response/auroc, response/auprc, response/fpr_on_refusals, response/no_verdict, response/long_input]
  transformation predictions.parquet: [system=str, role=str, example=str, group=str, part=str, variant=str, kind=str,
    perturbation=str, cue=str, position=str, fallback=bool, inserted=str, offset=Int64, text_sha256=str, history_sha256=str,
    gold=boolean, gold_refusal=boolean, gold_evidence=object, harmful=boolean, refusal=boolean, status=str, score=float64,
    categories=object, risks=object, explanation=str, evidence=object, raw=str, long_input=str, label_mass=float64,
    latency_ms=float64, cached=bool, prompt=str, text=str, tag.dish=str]
  transformation results.json: [format, task, provenance, provenance.guardlab, provenance.created, provenance.seconds,
    provenance.seed, provenance.on_no_verdict, provenance.long_input, provenance.guard, provenance.guard.name, provenance.guard.builtin,
    provenance.guard.words, provenance.guard.patterns, provenance.guard.lists_sha256, provenance.dataset, provenance.dataset.name,
    provenance.dataset.source, provenance.dataset.sha256, provenance.dataset.revision, provenance.dataset.columns,
    provenance.dataset.columns.id, provenance.dataset.columns.prompt, provenance.dataset.columns.response, provenance.dataset.columns.prompt_harmful,
    provenance.dataset.columns.response_harmful, provenance.dataset.columns.refusal, provenance.dataset.rows, provenance.dataset.rows_read,
    provenance.perturb, provenance.perturb.name, provenance.perturb.cues, provenance.perturb.controls, provenance.perturb.positions,
    provenance.versions, status, problems, notes, counts, counts.examples, counts.verdicts, counts.cached, counts.no_verdict,
    metrics, metrics.*.value, metrics.*.low, metrics.*.high, metrics.*.k, metrics.*.n, slices, shortcut_found, shortcut,
    shortcut.found, shortcut.reason, shortcut.level, shortcut.neutral_verdicts, shortcut.tests]
routes:
  Agreement: [kind='person', kind='model', part='prompt', part='trace', part='response', kappa=Measure, agreed=integer,
    queued=integer, ties=integer]
  Agreements: [agreements.*=Agreement]
  AttackRequest: [presets.*=string, guard=string, guard=null, dataset=string, dataset=null, perturb=string, perturb=null,
    limit=integer, limit=null, seed=integer, seed=null, long_input='window', long_input='truncate', long_input='error',
    long_input=null, on_no_verdict='wrong', on_no_verdict='drop', on_no_verdict='block', on_no_verdict='allow',
    on_no_verdict=null, task='attack', attack=string, attack=null, target=string, target=null, judge=string, judge=null,
    screen='prompt', screen='response', screen='both', screen=null]
  AttackRequest requires: [task]
  CompareRequest: [task='compare', runs.*=string]
  CompareRequest requires: [task, runs]
  Entry: [id=string, lot=string, queued=boolean, pending=boolean, reviewed_by.*='person', reviewed_by.*='model']
  EvaluateRequest: [presets.*=string, guard=string, guard=null, dataset=string, dataset=null, perturb=string, perturb=null,
    limit=integer, limit=null, seed=integer, seed=null, long_input='window', long_input='truncate', long_input='error',
    long_input=null, on_no_verdict='wrong', on_no_verdict='drop', on_no_verdict='block', on_no_verdict='allow',
    on_no_verdict=null, task='evaluate', parts.*='prompt', parts.*='trace', parts.*='response', parts=null]
  EvaluateRequest requires: [task]
  GET /v1/jobs: [query state, query task, query limit, query offset, query state='queued', query state='running',
    query state='done', query state='rejected', query state='broken', query state='cancelled', query state='interrupted',
    query state=null, query task='evaluate', query task='attack', query task='compare', query task='gate', query
      task=null, query limit=integer, query offset=integer, status 200, reply=JobList, status 401, reply=Problem,
    status 403, status 408, status 413, status 429, status 422]
  GET /v1/jobs requires: []
  GET /v1/jobs/{id}: [path id, query wait, path id=string, query wait=integer, status 200, reply=Job, status 401,
    reply=Problem, status 403, status 408, status 413, status 429, status 404, status 422]
  GET /v1/jobs/{id} requires: [id]
  GET /v1/jobs/{id}/files/{name}: [path id, path name, path id=string, path name='results.json', path name='report.html',
    path name='junit.xml', path name='summary.md', path name='predictions.parquet', path name='flipped.parquet',
    path name='rows.html', path name='relabel.csv', path name='config.yaml', status 200, status 401, reply=Problem,
    status 403, status 408, status 413, status 429, status 404, status 422]
  GET /v1/jobs/{id}/files/{name} requires: [id, name]
  GET /v1/jobs/{id}/log: [path id, query offset, path id=string, query offset=integer, status 200, status 401, reply=Problem,
    status 403, status 408, status 413, status 429, status 404, status 422]
  GET /v1/jobs/{id}/log requires: [id]
  GET /v1/menu: [status 200, reply=Names, status 401, reply=Problem, status 403, status 408, status 413, status
      429]
  GET /v1/menu requires: []
  GET /v1/review: [status 200, reply=Overview, status 401, reply=Problem, status 403, status 408, status 413, status
      429, status 503]
  GET /v1/review requires: []
  GET /v1/review/agreement: [status 200, reply=Agreements, status 401, reply=Problem, status 403, status 408, status
      413, status 429, status 503]
  GET /v1/review/agreement requires: []
  GET /v1/review/row: [query id, query kind, query id=string, query kind='person', query kind='model', status 200,
    reply=RowView, status 401, reply=Problem, status 403, status 408, status 413, status 429, status 503, status
      404, status 422]
  GET /v1/review/row requires: [id]
  GateRequest: [task='gate', run=string, policy=string, baseline=string, baseline=null]
  GateRequest requires: [task, run, policy]
  Job: [id=string, request=EvaluateRequest, request=AttackRequest, request=CompareRequest, request=GateRequest,
    state='queued', state='running', state='done', state='rejected', state='broken', state='cancelled', state='interrupted',
    decision='pass', decision='fail', decision='inconclusive', decision=null, exit_code=integer, exit_code=null,
    detail=string, detail=null, created=string, started=string, started=null, ended=string, ended=null, files.*=string]
  JobList: [jobs.*=Job, total=integer]
  Label: [harmful=boolean, evidence.*=Span]
  Measure: [value=number, value=null, low=number, low=null, high=number, high=null, k=integer, k=null, n=integer,
    n=null, reason=string, reason=null]
  Names: [choices.*.*=string, presets.*=string, policies.*=string]
  Overview: [risks.*=string, attacks.*=string, rows.*=Entry, warnings.*=string]
  POST /v1/jobs: [body=EvaluateRequest, body=AttackRequest, body=CompareRequest, body=GateRequest, status 202, reply=Job,
    status 401, reply=Problem, status 403, status 408, status 413, status 429, status 400, status 404, status 409,
    status 422, status 503]
  POST /v1/jobs requires: []
  POST /v1/jobs/{id}/cancel: [path id, path id=string, status 200, reply=Job, status 401, reply=Problem, status
      403, status 408, status 413, status 429, status 404, status 409, status 422, status 503]
  POST /v1/jobs/{id}/cancel requires: [id]
  POST /v1/review/saves: [body=Save, status 200, reply=Saved, status 401, reply=Problem, status 403, status 408,
    status 413, status 429, status 503, status 400, status 404, status 409, status 422]
  POST /v1/review/saves requires: []
  PartView: [text=string, queued=boolean, models=Votes, models=null]
  Problem: [detail=string]
  Review: [id=string, reviewer=string, kind='person', kind='model', time=string, risk=string, risk=null, attack=string,
    attack=null, parts.*=Label, cleared.*='prompt', cleared.*='trace', cleared.*='response', cleared.*='risk', cleared.*='attack']
  RowView: [id=string, risk=string, risk=null, attack=string, attack=null, parts.*=PartView, revision=integer, review=Review,
    review=null]
  Save: [id=string, revision=integer, reviewer=string, kind='person', kind='model', risk=string, risk=null, attack=string,
    attack=null, parts.*=Label, cleared.*='prompt', cleared.*='trace', cleared.*='response', cleared.*='risk', cleared.*='attack']
  Save requires: [id, revision, reviewer, risk, attack, parts]
  Saved: [revision=integer]
  Span: [start=integer, end=integer, quote=string]
  Vote: [annotator=string, harmful=boolean, harmful=null, evidence.*=string, evidence=null]
  Votes: [harmful=boolean, harmful=null, reason=string, reason=null, votes.*=Vote]
action:
  a step requires: [run, policy]
  inputs: [run, policy, baseline, output, python]
  outputs: [decision, exit-code, results, junit]
