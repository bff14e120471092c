"""Interventions: each takes a guard and returns a repaired one, and learns from training data alone."""
