"""The steps that tasks share, in the order in which a run takes them.

    plan        load_data, parts_to_judge, settle_perturbation and plan_variants decide what to ask the guard
    repair      apply_intervention gives the guard to ask in place of the configured one
    predict     predict asks it through the job's runner, and gives a table with any evidence, problems and notes
    score       score_predictions saves the table and gives the Results

`score.evaluate` takes them all in one call. A task that only needs figures for some guard and rows can stop there:

    def run(self, job: Job) -> Results:
        return evaluate(job, job.guard, load_data(job, job.guard))
"""
