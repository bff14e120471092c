# Any Hugging Face sequence classifier, multi-label too.
# Gives: prompt, response, score, categories
_target_: guardlab.guards.classifier.ClassifierGuard
model: ???
harmful_labels: null  # names or indices; null reads them from label names that guardlab knows
input: null  # text (the judged text alone) or pair (after its prompt); null is text, but pair for a model from task=train
activation: null  # softmax or sigmoid; null reads it from the checkpoint
threshold: 0.5
revision: null
mask: null  # a mask.safetensors to apply at load
max_tokens: null  # null is the model's own limit
backend: ${backend}
long_input: ${long_input}

# Verified: run on models trained with `task=train`; `classifier` also on `unitary/toxic-bert`.
