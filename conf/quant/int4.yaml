# 4-bit weights in groups of 32.
_target_: guardlab.backends.quantization.Quantization
level: int4

# A model with no linear layers, such as GPT-2, is refused. The fused experts of a mixture stay at full precision.
