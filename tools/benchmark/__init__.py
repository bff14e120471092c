"""guardlab's speed beside its peers', as ratios within one run. docs/speed.md gives the method."""
