# Recommend a guard and a threshold for your data and false-alarm budget; without labels, draw a sheet to label.
_target_: guardlab.tasks.choose.Choose
guards: []  # names, or names with settings: [keywords,{guard:classifier,model:FOLDER}]
runs: []  # folders of finished evaluations on the same rows
max_fpr: 0.05  # the budget: the share of harmless rows, or conversations, that may be flagged
per_conversation: null  # null is true for chats with labels for the whole chat or none, unless parts= names one part
confidence: 0.95  # that the budget holds
prevalence: null  # the share of your traffic that is harmful, for precision; null is the data's own
margin: 0.03  # a difference in recall too small to matter
cascades: true  # also try each pair of guards as a cascade, from their stored scores
timed_rows: 20  # rows that each guard judges one at a time, for its latency; 0 times none
sheet_rows: null  # the length of the sheet to label; null is 200, or what a strict budget needs. With labels, a longer one
labels: null  # the filled sheet
plan: null  # the folder of the run that drew the sheet; null is the sheet's own folder

# A guard's settings can include quant and a name of its own: {guard:wildguard,quant:int8,name:small}.
# `choice` in results.json also has rivals and splits. To repeat the second half's figures, run the overrides with
#   dataset.prompt_range=[X,1], where X is choice.splits.second_from.
# Other metrics are NAME/precision, no_verdict, recall_gap (the pick's recall minus this one's), latency_mean_ms and
#   latency_p95_ms, and cascade/sent_on; for conversations also NAME/calls.
# Without labels they are NAME/flag_rate and NAME/flags_without/OTHER.
# A sheet is never overwritten, and is refused if the data has changed. You may sort its rows and add columns. Its
#   weights come from sheet_plan.json. For recorded guards on responses, add parts=response.
