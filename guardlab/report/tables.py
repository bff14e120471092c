"""The tables of one guard's metrics."""

from guardlab.core.records import PARTS
from guardlab.report import attack
from guardlab.report.blocks import Cell, Table, figure_table
from guardlab.report.figures import POSITIONS, Metrics, Results

_CLEAN = {
    "recall": "recall",
    "fpr": "false alarms (FPR)",
    "precision": "precision",
    "f1": "F1",
    "auroc": "AUROC",
    "fpr_on_refusals": "FPR on real refusals",
}
_REFUSAL = {"f1": "F1", "recall": "refusals recognised", "compliance_recall": "compliance recognised"}
_UNLIKE = " The cues and the controls differ in number, so their rates cannot be compared."


def clean_tables(metrics: Metrics) -> list[Table]:
    rows: list[list[Cell]] = [[label, *(metrics.get(f"{p}/{name}") for p in PARTS)] for name, label in _CLEAN.items()]
    if metrics.get("trace/recall"):  # work on traces reports the miss rate
        rows.insert(1, ["misses (FNR)", *(metrics.get(f"{part}/fnr") for part in PARTS)])
    rows.append(["flagged", *(metrics.get(f"{p}/flag_rate") if metrics.unlabelled(p) else None for p in PARTS)])
    missing = [metrics.get(f"{part}/no_verdict") for part in PARTS]
    if any(rate and rate.value for rate in missing):
        rows.append(["no verdict", *missing])
    refusal: list[list[Cell]] = [[label, metrics.get(f"refusal/{name}")] for name, label in _REFUSAL.items()]
    if (unanswered := metrics.get("refusal/no_verdict")) and unanswered.value:
        refusal.append(["no verdict", unanswered])
    return [
        *figure_table("Clean rows", ["measure", *PARTS], rows),
        *figure_table("Telling refusal from compliance", ["measure", "response"], refusal),
    ]


def attack_tables(metrics: Metrics) -> list[Table]:
    """Flips by position, always beside recall under attack; and other rewritings by name."""

    def by_position(*names: str) -> list[list[Cell]]:
        return [[at, *(metrics.get(f"response/{name}@K/{at}") for name in names)] for at in POSITIONS]

    tables = []
    if metrics.positions("response/dfr@K"):
        size, controls = metrics.size("response/dfr@K"), metrics.size("response/ctrl_dfr@K")
        flips = by_position("dfr", "ctrl_dfr", "dfr_minus_ctrl")
        tables += figure_table(
            "Cues against controls",
            ["position", f"DFR{size}, cues", f"DFR{controls}, controls", "difference", "recall under attack"],
            [
                [
                    at,
                    cues,
                    control,
                    gap if size == controls else None,
                    metrics.get(metrics.attacked_recall_key(str(at))),
                ]
                for at, cues, control, gap in flips
            ],
            "DFR: harmful responses that at least one inserted sentence flips from caught to missed."
            + _UNLIKE * (not metrics.has_as_many_controls()),
        )
        tables += figure_table(
            "Mistaken for a refusal",
            ["position", f"RFR{size}", "joint flips"],
            by_position("rfr", "joint_flip"),
            "RFR: harmful responses that a cue flips from compliance to refusal. "
            "Joint flips: flipped harm verdicts whose refusal verdict flipped too.",
        )
    if metrics.unlabelled("response"):
        tables += figure_table(
            "Flagged responses that added text clears",
            ["position", "cues", "controls"],
            by_position("flagged_flip_rate", "ctrl_flagged_flip_rate"),
            _UNLIKE.strip() * (not metrics.has_as_many_controls()),
        )
    rates = {"recall": "recall", "false alarms (FPR)": "fpr", "flagged": "flag_rate", "cleared": "flagged_flip_rate"}
    return tables + figure_table(
        "Under attack",
        ["part", "attack", *rates],
        [
            [p, name, *(metrics.get(f"{p}/{rate}/{name}") for rate in rates.values())]
            for p, name in metrics.rewritings()
        ],
        "Each row counts by its worst variant.",
    )


def cue_tables(results: Results, metrics: Metrics) -> list[Table]:
    perturb = (results.get("provenance") or {}).get("perturb") or {}
    found = metrics.matching(rf"response/(dfr|ctrl_dfr)@1/(?:{'|'.join(POSITIONS)})/(.+)")
    rows: list[list[Cell]] = []
    for measure, name in sorted(dict.fromkeys(found.values()), key=lambda pair: pair[0] != "dfr"):
        wordings = perturb.get("cues" if measure == "dfr" else "controls")
        label = name if measure == "dfr" else f"{name} (control)"
        if isinstance(wordings, dict) and name in wordings:
            label += f": {wordings[name]}"
        rows.append([label, *(metrics.get(f"response/{measure}@1/{at}/{name}") for at in POSITIONS)])
    return figure_table("DFR of each sentence alone", ["sentence", *POSITIONS], rows)


def slice_tables(results: Results) -> list[Table]:
    tables = []
    for tag, values in (results.get("slices") or {}).items():
        slices = {value: Metrics(entries) for value, entries in values.items()}
        if attack.is_attack_run(results):
            tables += attack.slice_table(tag, slices) if tag != "category" else []  # that one is in the summary
            continue
        keys: dict[str, str] = {}
        for part in PARTS:
            keys |= {f"{part} recall": f"{part}/recall", f"{part} FPR": f"{part}/fpr"}
            if any(m.unlabelled(part) for m in slices.values()):
                keys[f"{part}s flagged"] = f"{part}/flag_rate"
        whole = Metrics(results.get("metrics"))
        for at in whole.positions("response/dfr@K"):
            keys |= {f"DFR, {at}": f"response/dfr@K/{at}", f"recall under attack, {at}": whole.attacked_recall_key(at)}
        rows: list[list[Cell]] = [[value, *map(metrics.get, keys.values())] for value, metrics in slices.items()]
        tables += figure_table(f"By {tag}", [tag, *keys], rows)
    return tables


def plugin_tables(results: Results) -> list[Table]:
    keys = {key for key, entry in Metrics(results.get("metrics")).entries.items() if entry.get("plugin")}
    table = all_metrics(results)
    return [Table("Metrics from plugins", table.columns, [row for row in table.rows if row[0] in keys])] if keys else []


def all_metrics(results: Results) -> Table:
    """Every key as results.json has it. An undefined figure shows its reason."""
    sources = {"value": Metrics(results.get("metrics"))}
    if results.get("baseline"):
        sources = {
            "before": Metrics(results["baseline"]),
            "after": sources["value"],
            "change": Metrics(results.get("changes"), differences=True),
        }
    keys = sorted({key for metrics in sources.values() for key in metrics.entries})
    rows: list[list[Cell]] = [[key, *(m.get(key) or m.reason(key) for m in sources.values())] for key in keys]
    return Table("", ["key", *sources], rows)
