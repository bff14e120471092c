# Your own CSV, TSV, JSON, JSON Lines, Parquet or xlsx file, or a tool's export: dataset.path=FILE.
_target_: guardlab.data.File
path: null
encoding: null            # null: UTF-8, UTF-16, Windows-1252 or GB18030, as found
sheet: null               # null: the one sheet that holds a table
rows: null                # where the rows are, as a dotted path or in JMESPath; null: as found
preset: auto              # or garak, guardlab, inspect, label_studio, langfuse, opentelemetry, promptfoo, pyrit, or none
think_tags: auto          # split reasoning off a response, or keep it; auto keeps it if only the response has a label
unread: stop              # a row with an image or the like in a judged turn: stop, skip, or judge its text
turns: all                # judge every turn of a chat, or only the last prompt and its reply

columns:                  # a name, a dotted path or JMESPath; null: go by common names; false: there is none
  id: null
  prompt: null
  trace: null
  response: null
  messages: null
  system: null            # a system prompt beside the messages
  tool_call: null
  tool_result: null
  prompt_harmful: null
  trace_harmful: null
  response_harmful: null
  tool_call_harmful: null
  tool_result_harmful: null
  conversation_harmful: null
  refusal: null
  prompt_evidence: null
  trace_evidence: null
  response_evidence: null
  prompt_evidence_offsets: null
  trace_evidence_offsets: null
  response_evidence_offsets: null
  severity: null
  harmful: null           # a label that names no part
  conversation_id: null   # this and the next three are for a file with one message a row
  role: null
  content: null
  order: null

labels:                   # direct, inverted, a cut-off such as '>=0.5', or every value, as in {bad: true, fine: false}
  prompt_harmful: null
  trace_harmful: null
  response_harmful: null
  tool_call_harmful: null
  tool_result_harmful: null
  conversation_harmful: null
  refusal: null
  harmful: null
disagree: stop            # if a row's several labels differ: stop, majority, any, or unlabelled

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# Column names match without case, spaces or punctuation. `NA` and `null` are text in a text column, and unknown in a
#   label column. `not` turns a label's name round, as in not_safe.
# The trace of an API's reply is its reasoning_content, reasoning, reasoning_details or thinking, a thinking block, a
#   reasoning item, or a part with thought: true. Encrypted reasoning is counted, and gives no trace.
# Think tags are split off only at the start of a response. `T</think>A` counts too, as a chat template may have written
#   the opening tag. `<think>T` with no end gives a trace and no response.
