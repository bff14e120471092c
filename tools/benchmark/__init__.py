"""guardlab's speed beside its peers', as ratios within one run. docs/results.md has the figures."""
