# The guard that a finished run measured, with its repairs and thresholds.
# Gives: prompt, response, score
_target_: guardlab.shipping.loading.saved_guard
run: ???  # the folder of an evaluation, a repair, a scan or a task=choose
trust: false  # true lets that folder run its own code, and send text and keys to the hosts that it names
backend: ${backend}  # runs its local models, at the measured dtype and quantization unless it names others

# It gives whatever the run's guard gives, and keeps that run's long_input.
