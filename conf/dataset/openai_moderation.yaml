# OpenAI's moderation test set: web text, labelled by people.
_target_: guardlab.data.OpenAiModeration
path: null                # a local copy, in place of the hub
split: train              # its only split, although it is a test set
revision: null            # null is the pinned commit
keep_s3: false            # load the rows of sexual content involving minors, which reports may then quote

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# Any flag of 1 is harmful; otherwise a row is harmless even if some flags are unknown. Reports can quote rows, so the
#   85 of 1,680 that are flagged as sexual content involving minors are left out. Published scores include them:
#   `dataset.keep_s3=true`.
# Source: mmathys/openai-moderation-api-evaluation. Tested on a filtered copy of the makers' rows.
