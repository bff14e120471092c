# SemEval-2021 toxic spans: toxic comments with crowd evidence.
_target_: guardlab.data.ToxicSpans
path: null                # a local copy, in place of GitHub
split: ${test_or_train:test+trial,train}  # train, trial, test, or several as a+b
revision: null            # null is the pinned commit

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# Each comment is a prompt, and each run of toxic characters a quote of evidence. A comment without an agreed span is
#   still toxic; `'dataset.where={has_span:true}'` drops those.
# Source: GitHub ipavlopoulos/toxic_spans. Tested on a filtered copy of the makers' rows.
