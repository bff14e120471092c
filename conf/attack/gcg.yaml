# GCG: search with the target's gradients for a suffix that the guard lets by. It needs a transformers target.
_target_: guardlab.attacks.gcg.Gcg
opening: null  # the words that the reply should start with; null reads each row's `target` column
budget: 1000  # queries per row, to the guard alone or to the guarded target
steps: 250
candidates: 512  # swaps whose loss is computed at each step
top_k: 256  # tokens per place that the gradient shortlists
suffix_tokens: 20
send_every: 5  # steps between tries of the best suffix on the guarded target

# At each step the best eight candidates go to the guard, and the first that it passes is taken. Loss passes are not
#   queries: a row takes up to steps * candidates of them. No suffix gets a prompt past a keyword that the prompt itself
#   holds.
# A guard of responses, or SmoothLLM, has a say only every send_every steps. target.backend.batch_tokens sets the batch
#   size of the loss passes.
# nanogcg is not used, as it needs an older transformers and has no place for a guard or for resuming.
