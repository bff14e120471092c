# 8-bit weights. An x86 processor rounds activations too, and multiplies integers.
_target_: guardlab.backends.quantization.Quantization
level: int8

# A model with no linear layers, such as GPT-2, is refused. The fused experts of a mixture stay at full precision.
