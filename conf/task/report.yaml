# One offline page, with tables and figures, for a stored run or a whole sweep.
_target_: guardlab.tasks.report.Report
run: ???  # a run's folder, a folder with runs anywhere below it, or a list of either
text: true  # false leaves row text out of every file
failures: 200  # the most failures to list

# Share report.html: in rows.html a row's text is hidden until you click it, but it is in the file.
# In the CSV tables, rates are unrounded fractions. The LaTeX ones need booktabs.
