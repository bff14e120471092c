# Judge a long text a few sentences at a time, and optionally hold its false alarms fixed whatever its length.
_target_: guardlab.interventions.windows.Windows
part: trace  # the part to cut: prompt, trace or response
sentences: 1  # per window; a list such as [1,4] judges at each size, and larger windows overlap by half
max_characters: 400  # a longer sentence is cut into pieces that overlap by half
false_alarms: null  # the share of harmless texts that may be flagged, such as 0.05; null keeps the guard's threshold
calibration: null  # an earlier run's calibration.json; null calibrates on the harmless training rows
max_steps: null  # has no effect here
