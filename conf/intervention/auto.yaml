# With task=scan: repair what the scan finds with the cheapest stack that closes it, and prove that with a fresh scan.
defaults:
  - decode@decode
  - strip_cues@strip_cues
  - lora@lora
  - windows@windows
  - threshold@threshold
  - _self_

_target_: guardlab.interventions.auto.Auto

# Set a step's key as in intervention.lora.max_steps=400. intervention.windows=null rules a step out.
