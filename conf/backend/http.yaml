# Ask a vLLM, llama.cpp, Ollama or OpenAI-style server.
_target_: guardlab.backends.http.HttpBackend
url: ???  # such as http://localhost:8000/v1
model: null  # the server's name for the model; null is its only one
server: auto  # or vllm, llama.cpp, ollama, openai; name it if a proxy hides the model list
key_env: null  # the environment variable that holds the key
revision: null  # your name for the served version; allows caching where the server cannot be identified
top_logprobs: null  # likeliest tokens to ask for; null is 20, or 5 on an OpenAI-style server
concurrency: null  # requests in flight; null is 8, or on vLLM as many as it keeps up with, up to 256
timeout_s: 300  # for one request, with its wait in the server's queue
retries: 4  # after a 408, 429, 5xx or lost connection
quant: ${quant}

# Verified against vLLM 0.32.0, llama.cpp build 9222 and Ollama 0.24.0, and a stand-in for an OpenAI-style server.
# A server that batches requests can shift a score a little with the rest of its batch. So can Ollama's prompt cache,
#   which a request cannot turn off.
# For a chat, the server applies the template. Ollama also applies its own sampling settings, and may cut a long one.
