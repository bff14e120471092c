# 8-bit weights, through torchao.
_target_: guardlab.backends.quantization.Quantization
level: int8

# A model with no linear layers, such as GPT-2, is refused. The fused experts of a mixture stay at full precision.
