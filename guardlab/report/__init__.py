"""Results for people: `summary.report_of` builds a `Report`, which the terminal, HTML and Markdown then show."""
