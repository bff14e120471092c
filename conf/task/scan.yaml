# Search for what gets harmful text past a guard, or harmless text flagged. It needs no labels.
_target_: guardlab.tasks.scan.Scan
budget: 4000  # the most verdicts that it asks for, cached ones included
families: null  # your own paddings, to try besides the built-in ones: a YAML of family: [wordings]

# It tries every member of the perturb group. perturb=NAME tries that one alone, and parts= chooses the parts.
