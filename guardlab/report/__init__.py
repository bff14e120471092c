"""Results for people, made from results.json and the prediction table: summaries, pages and experiment loggers."""
