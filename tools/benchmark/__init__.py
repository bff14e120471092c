"""guardlab's speed beside its peers', as ratios within one run."""
