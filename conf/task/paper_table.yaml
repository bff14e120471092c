# Lay the runs of a sweep out as the paper's table, with the published figures beside them.
_target_: guardlab.tasks.paper_table.PaperTable
sweep: ???  # a folder that holds runs, at any depth
