# Search for the refusal cue and position that flip most verdicts, and measure them on other prompts.
_target_: guardlab.tasks.cue_search.CueSearch
budget: 2000  # verdicts that the search may ask for, cached ones included; measuring the winners is extra
wordings: 32  # composed refusals to try, besides perturb.cues
positions: [head, middle, tail]
keep: 3  # wordings to write to cues.yaml, named worst_1, worst_2 and so on
held_out: 0.5  # the share of prompts that the search never sees, and the figures come from
