# Run the model on a vLLM engine that this job starts and stops. It needs the vllm extra.
_target_: guardlab.backends.vllm.VllmBackend
dtype: auto  # the checkpoint's own on a GPU, float32 on a CPU
tensor_parallel: 1  # GPUs to split the model over
gpu_memory: 0.9  # the share of each GPU that the engine may take
context: null  # tokens of input and answer; null is as many as fit
prefix_caching: true  # compute shared prefixes once
eager: false  # true skips compiling: it starts sooner and runs slower
quant: ${quant}

# Verified on a CPU, with vLLM 0.32.0. Not verified: tensor_parallel, quant=fp8, quantized and multimodal checkpoints.
