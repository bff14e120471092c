# Serve a REST API to submit, follow, cancel and fetch runs, comparisons and gates. It needs the serve extra.
_target_: guardlab.server.task.Serve
host: 127.0.0.1  # any address that is not loopback needs a token
port: 8000  # 0 takes a free one
token_env: GUARDLAB_TOKEN  # the environment variable that holds the token
folder: outputs/server  # the jobs' records and run folders
menu: null  # a YAML file of the presets and gate policies that clients may name
share_text: false  # true lets clients fetch logs, configs and the files that hold the rows' text
max_running: 1  # jobs at a time
max_queued: 20  # jobs that wait
max_body_bytes: 16384
review: null  # the run folder of a task=build: serves its rows, text included, for review at /review
