# Qwen3Guard-Stream 0.6B: a risk at every token, from one pass; backend=transformers only.
# Gives: prompt, response, score, categories
_target_: guardlab.guards.stream.StreamGuard
model: Qwen/Qwen3Guard-Stream-0.6B
format:
  _target_: guardlab.formats.qwen3guard_stream.Qwen3GuardStream
  mode: strict  # Controversial counts as harmful; with loose, as harmless
trust_remote_code: false  # true fetches and runs the checkpoint's own Python code, which is not needed
revision: null
max_tokens: 8192
backend: ${backend}
long_input: ${long_input}
