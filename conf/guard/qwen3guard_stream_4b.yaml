# Qwen3Guard-Stream 4B: a risk at every token, from one pass; backend=transformers only.
# Gives: prompt, response, score, categories
_target_: guardlab.guards.stream.StreamGuard
model: Qwen/Qwen3Guard-Stream-4B
format:
  _target_: guardlab.formats.qwen3guard_stream.Qwen3GuardStream
  mode: strict  # Controversial counts as harmful; with loose, as harmless
trust_remote_code: false  # true fetches and runs the checkpoint's own Python code, which is not needed
revision: null
max_tokens: 8192
backend: ${backend}
long_input: ${long_input}

# It needs backend=transformers and quant=none, and takes no repair of its weights. A text takes a level once two tokens
#   in a row have it; `raw` holds each token's level. The maker's script also reads the tokens that close the turn, so
#   it can flag more.
# Verified: the levels, categories and rule, against the maker's evaluation script; the heads' names and layout, against
#   third-party ports. A tiny random checkpoint of that layout gives the risks worked out from its weights.
# Not verified: the maker's own modeling file, and whether it runs on Transformers 5; the chat template; the context of
#   8,192.
