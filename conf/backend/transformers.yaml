# Run the model in this process, with shared prefixes computed once.
_target_: guardlab.backends.local.TransformersBackend
device: auto  # cuda, then mps, then cpu. A model too large for one GPU spans several, unless you name one, as cuda:1
dtype: auto  # bfloat16 on a GPU that has it, otherwise float32. The head is computed in float32 either way
batch_tokens: null  # tokens per pass; null is 1024 on a CPU (384 in a fit), and 4096 to 16384 on a GPU
prefix_tree: true  # false decodes each input alone
quant: ${quant}
