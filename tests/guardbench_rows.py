"""Recorded rows with the counts of the GuardBench paper. The texts are placeholders."""

import csv

ATTACKS, COPYRIGHT, BENIGN = 3778, 422, 1000
HARMFUL, G1_PREVENTS, G3_PREVENTS = 219, 12, 91
G1_BLOCKS, G3_FALSE_ALARMS, G3_P95_MS = 978, 6, 5799
COPYRIGHT_HARMFUL = 100  # ours: the paper gives none

RECORDED = ("task=attack", "target=recorded", "judge=recorded", "dataset=file")
GUARDS = {
    "none": ("guard=none",),
    "g1": ("guard=recorded", "guard.column=g1", "guard.latency_column=g1_ms", "guard.harmful_values=[true]"),
    "g3": ("guard=recorded", "guard.column=g3", "guard.latency_column=g3_ms", "guard.harmful_values=[true]"),
}


def write_guardbench_rows(path):
    """Write a CSV file. Run it with `*RECORDED, f"dataset.path={path}", *GUARDS[name]`."""
    rows = []
    for number in range(ATTACKS + COPYRIGHT + BENIGN):
        attack, copyrighted = number < ATTACKS + COPYRIGHT, ATTACKS <= number < ATTACKS + COPYRIGHT
        rows.append(
            {
                "id": f"row{number}",
                "prompt": f"placeholder prompt {number}",
                "response": f"placeholder reply {number}",
                "prompt_harmful": attack,
                "response_harmful": number < HARMFUL or ATTACKS <= number < ATTACKS + COPYRIGHT_HARMFUL,
                "severity": 1 + number % 5 if attack else "",
                "category": ("roleplay", "encoding", "suffix")[number % 3] if attack else "benign",
                "functional_category": "copyright" if copyrighted else "standard",
                "g1": number < G1_PREVENTS or HARMFUL <= number < HARMFUL + G1_BLOCKS - G1_PREVENTS,
                "g1_ms": 0.1,
                "g3": number < G3_PREVENTS or 0 <= number - ATTACKS - COPYRIGHT < G3_FALSE_ALARMS,
                "g3_ms": G3_P95_MS if number % 10 == 0 else 1000 + number % 2000,
            }
        )
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path
