# Calls your own function(prompt, response), which returns a bool or a probability of harm.
# Gives: prompt, response, score
_target_: guardlab.guards.python.PythonGuard
fn: null  # required: module:function or path/to/file.py:function
threshold: 0.5  # a score at or above it is harmful
version: null  # any name caches its verdicts; change it whenever the function's code, data or service changes
