# One offline page, with tables and figures, for a stored run or a whole sweep.
_target_: guardlab.tasks.report.Report
run: ???  # a run's folder, a folder with runs anywhere below it, or a list of either
text: true  # false leaves row text and tags out of every file
failures: 200  # the most failures in tables/failures.csv. rows.html has them all

# Share report.html: in rows.html a row's text is hidden until you ask for it, but it is in the file.
# In the CSV tables, rates are unrounded fractions. The LaTeX ones need booktabs. Figures are SVG and PDF.
