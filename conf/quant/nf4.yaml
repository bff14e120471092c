# 4-bit NormalFloat weights in blocks of 64, through bitsandbytes.
_target_: guardlab.backends.quantization.Quantization
level: nf4

# A model with no linear layers, such as GPT-2, is refused. The fused experts of a mixture stay at full precision.
