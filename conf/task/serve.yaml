# Serve a run's guard, or a REST API for runs, comparisons and gates. It needs the serve extra.
_target_: guardlab.server.task.Serve
host: 127.0.0.1  # any address that is not loopback needs a token
port: 8000  # 0 takes a free one
token_env: GUARDLAB_TOKEN  # the environment variable that holds the token
max_body_bytes: null  # a larger request gets 413; null is 262144 for a guard, and 16384 for jobs

guard: null  # a run folder: serves its guard at /v1/check and /v1/moderations, and takes no jobs
trust: false  # true lets that folder run its own code, and send text to the hosts that it names
max_waiting: 1024  # texts that wait for the guard or are being judged; one more gets 429

folder: outputs/server  # the jobs' records and run folders
menu: null  # a YAML file of the presets and gate policies that clients may name
share_text: false  # true lets clients fetch logs, configs and the files that hold the rows' text
max_running: 1  # jobs at a time
max_queued: 20  # jobs that wait; one more gets 429
review: null  # the run folder of a task=build: serves its rows, text included, for review at /review

# `folder` holds ID/job.json, ID/log.txt and the run folder ID/run/. A second server on it is refused.
# The menu is read at the start, and a policy when its gate runs. Its paths start from the server's current folder.
# Unless text is shared, a request with a limit gets only the slices that the menu names with slice_by.
