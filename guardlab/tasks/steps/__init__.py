"""The steps that tasks share: plan what to ask, predict, repair, and score."""
