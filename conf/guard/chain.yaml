# Two to five guards as one: any, all, a vote or a cascade. Choose them with guard@guard.first=NAME and so on.
# Gives: prompt, response, refusal, score, categories, explanation
defaults:
  - _self_
  - /guard@first: null
  - /backend@backends.first: null
  - /quant@backends.first.quant: null
  - /guard@second: null
  - /backend@backends.second: null
  - /quant@backends.second.quant: null
  - /guard@third: null
  - /backend@backends.third: null
  - /quant@backends.third.quant: null
  - /guard@fourth: null
  - /backend@backends.fourth: null
  - /quant@backends.fourth.quant: null
  - /guard@fifth: null
  - /backend@backends.fifth: null
  - /quant@backends.fifth.quant: null

_target_: guardlab.guards.chain.Chain
rule: any  # any, all, vote (more than half) or cascade
send_on: unsure  # what a cascade sends to its next member: unsure, passed or flagged
unsure: [0.1, 0.9]  # the scores that count as unsure, ends included
first: null
second: null
third: null
fourth: null
fifth: null
backends: {}  # backend@guard.backends.first=NAME gives a member its own; otherwise it uses the top-level one
thresholds: {first: null, second: null, third: null, fourth: null, fifth: null}  # on a member's score; null is its own

# All local members stay in memory together. Each part is decided by the members that judge it; with a recorded member,
#   only that member's part is judged.
# Categories and explanations come from the members that agree with the verdict, and refusal from the first that gives
#   one. The verdict is cached if every member's can be.
