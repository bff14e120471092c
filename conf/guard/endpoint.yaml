# Any service that takes JSON: you give the request's body, and paths into the reply.
# Gives: prompt, response, refusal, score, categories, explanation
_target_: guardlab.guards.hosted.endpoint.Endpoint
url: ???
body: null  # JSON with {text}, {prompt}, {response}, {messages}, {part} or {role}; null is {"text": "{text}"}
harmful_path: null  # to a label, such as results.0.flagged; give this, score_path or both
harmful_values: null  # with harmless_values, for a service with its own words; anything else is a missing verdict
harmless_values: null
parse_as: null  # a guard's name, such as llama_guard3_8b, if harmful_path leads to its raw answer
score_path: null  # to a number from 0 to 1
score_means: null  # harmful or harmless: what a high score means, under a name that does not say
threshold: 0.5  # without harmful_path, a score at or above it is harmful
refusal_path: null  # to a yes or no: whether the response refuses
categories_path: null  # to a name, a list of names, or names with a flag or score each
explanation_path: null
risks: null  # one of the nine risks for each category whose name guardlab does not know
key_env: null  # the environment variable that holds the key, if one is needed
key_header: Authorization  # there the key goes as a bearer token, in any other header bare
revision: null  # your name for the service's present version; verdicts are cached only under one
max_characters: null  # a longer text follows long_input
long_input: ${long_input}
concurrency: 8
requests_per_s: null
timeout_s: 60  # for one attempt
retries: 4

# In the body: {text} is the judged text. {prompt} is the prompt, after any earlier turns. {response} is the response or
#   trace, or null when the prompt is judged. {messages} is a list of {role, content} that ends with the judged text.
#   {part} is prompt, trace or response, and {role} is user or assistant.
# They are filled in after the JSON is parsed, so a row cannot change the body's structure. Only parts whose text the
#   body sends are judged.
# For every hosted guard: retries follow a 408, 429, 5xx or lost connection, and honour Retry-After. A 401, 403, 404,
#   405 or redirect ends the run. latency_ms includes retries; set concurrency=1 for an idle server's latency.
