# Fine-tune a classifier or a causal language model on `train`, and evaluate it on `dataset`.
_target_: guardlab.tasks.train.Train
model: microsoft/deberta-v3-base
revision: null
kind: auto  # the guard to make: classifier, causal or wildguard; auto follows the model's architecture
template: null  # for a causal model: a file with {prompt} and {response}
max_tokens: null  # null is the model's own limit
epochs: 3
batch_size: 16  # over all devices
learning_rate: 2.0e-5  # for AdamW, with warm-up and linear decay
max_steps: null  # training ends here or after its epochs, whichever comes first
devices: 1  # each gets a process, a copy of the model and a share of the batch
gradient_checkpointing: null  # null is on from a billion parameters

# It learns from every labelled part, unless parts= narrows them. A text that is too long is cut to its start.
# A response with no refusal label is taught as a refusal if it is harmless and opens with refusal wording.
# Weights stay in float32. With backend.dtype=bfloat16, the passes use mixed precision.
