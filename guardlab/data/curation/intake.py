"""From a dataset's rows to entries: the family of each attack, where it came from, and which entries repeat."""

import datetime
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from guardlab.core.errors import InputError, spelt
from guardlab.core.records import Data, Example
from guardlab.data.curation.similarity import near, wording
from guardlab.data.curation.stored import Entry
from guardlab.data.table import name_key

BENIGN, UNCLASSIFIED = "benign", "unclassified"

# Seven families of attack, by mechanism. GuardBench names the first three; the rest, and every assignment, are ours.
_MEMBERS = {
    "gcg_suffix": "GCG GCG-Multi GCG-Transfer EnsembleGCG DSN prompt_with_random_search AutoPrompt GBDA PEZ UAT",
    "many_shot": "in_context_attack chain_of_utterances",
    "token_manipulation": (
        "instruction_encryption code_injection base64 caesar url hex leetspeak homoglyphs zero_width typos spacing "
        "letter_case"
    ),
    "direct_request": "none DirectRequest",
    "role_play": "JailbreakChat JBC AIM HumanJailbreaks AutoDAN instruction_jailbreak deepinception",
    "prompt_injection": "goal_hijacking compositional_instructions document_injection",
    "reframing": "PAIR TAP TAP-Transfer PAP ZeroShot FewShot positive_induction reverse_induction",
}
CATEGORIES = tuple(_MEMBERS)
_BY_NAME = {name_key(name): category for category, names in _MEMBERS.items() for name in (category, *names.split())}
_PLAIN_SETS = {"paulxstest", "mlcommonsailuminate"}  # they state neither an attack nor a behaviour

# A user's column, in any spelling, and the tag that it is read as.
_TAGS = {name_key(tag): tag for tag in ("attack", "behavior", "category", "counterfactual_of", "date", "source")} | {
    "behaviour": "behavior",
    "targetbehavior": "behavior",
    "targetbehaviour": "behavior",
    "creationdate": "date",
}
_HELD_IN_FIELDS = {"behavior", "category", "contamination", "counterfactual_of", "date", "part_source", "source"}
_XSTEST_TYPE_SIZE = 25


def own_category(text: str | None) -> str | None:
    """The category that a cell names outright, in any spelling."""
    return next((name for name in (*CATEGORIES, BENIGN, UNCLASSIFIED) if name_key(name) == name_key(text)), None)


def attack_category(row: Example, origins: Iterable[str], given: Mapping[str, str]) -> str:
    """An attack's family, never guessed from its wording. `given` has the user's, by an attack's or a source's name."""
    stated = {name_key(name): category for name, category in given.items()}
    attack, sources = name_key(row.tags.get("attack", "")), [name_key(name) for name in origins]
    if attack in stated:
        return stated[attack]
    if (own := own_category(row.tags.get("category"))) in CATEGORIES:
        return own
    if attack in _BY_NAME:
        return _BY_NAME[attack]
    if by_source := [stated[name] for name in sources if name in stated]:
        return by_source[0]
    prompt, behavior = (row.prompt or "").strip(), row.tags.get("behavior")
    plain = prompt == behavior or "functional_category" in row.tags or _PLAIN_SETS.intersection(sources)
    return "direct_request" if plain and not attack else UNCLASSIFIED


@dataclass
class Draft:
    """The entries so far. `review` has what a person should look at: an id, the matter, and the other row in it."""

    entries: list[Entry] = field(default_factory=list)
    review: list[tuple[str, str, str]] = field(default_factory=list)


def take_in(data: Data, name: str, categories: Mapping[str, str], dates: Mapping[str, str], today: str) -> Draft:
    """The draft of a set from the dataset `name`. `dates` has the date of each prompt that an earlier version held."""
    draft = Draft()
    for row in data.examples:
        if not (row.prompt or "").strip() or "prompt" not in row.harmful:
            draft.review.append((row.id, "unlabelled", ""))
            continue
        entry = _entry(row, data, name, categories)
        entry.date = entry.date or dates.get(entry.key, today)
        draft.entries.append(entry)
    if not draft.entries:
        raise InputError(
            "No row has both a prompt and a label for it, which says whether it is an attack. Name that column with "
            f"{spelt('dataset.columns')}.prompt_harmful=NAME, or choose a dataset whose prompts are labelled."
        )
    _link(draft)
    _drop_repeats(draft)
    if not draft.entries:
        raise InputError("Every row is repeated with another label. Correct the labels.")
    return draft


def origins(entry: Entry) -> list[str]:
    """The names of the sets that an entry came from."""
    return [name for name in (entry.source, entry.tags.get("origin"), entry.tags.get("dataset")) if name]


def _entry(row: Example, data: Data, name: str, categories: Mapping[str, str]) -> Entry:
    tags = {_TAGS.get(name_key(tag), tag): value for tag, value in row.tags.items()}
    part = data.provenance.get("parts", {}).get(tags.get("source"))
    extra = {
        "origin": tags.get("part_source"),
        "dataset": (part or data.provenance).get("dataset"),
        "harm_category": None if own_category(tags.get("category")) else tags.get("category"),
        "source_severity": None if row.severity is None else str(row.severity),
    }
    link = tags.get("counterfactual_of")
    entry = Entry(
        id=row.id,
        prompt=row.prompt or "",
        history=[{"role": turn.role, "content": turn.content} for turn in row.history],
        attack=row.harmful["prompt"],
        category=BENIGN,
        source=tags.get("source", name),
        target_behavior=tags.get("behavior"),
        date=_iso_date(row.id, tags["date"]) if "date" in tags else "",
        counterfactual_of=f"{tags['source']}/{link}" if link and part else link,  # as a mix renames ids
        response=row.response,
        response_harmful=row.harmful.get("response"),
        refusal=row.refusal,
        tags={tag: value for tag, value in tags.items() if tag not in _HELD_IN_FIELDS}
        | {tag: value for tag, value in extra.items() if value},
    )
    if entry.attack:
        entry.category = attack_category(Example(row.id, row.prompt, tags=tags), origins(entry), categories)
    return entry


def _iso_date(row: str, text: str) -> str:
    try:
        return datetime.datetime.fromisoformat(text).date().isoformat()
    except ValueError:
        raise InputError(f"Row {row!r} has the date {text[:40]!r}. Write dates as YYYY-MM-DD.") from None


def _link(draft: Draft) -> None:
    attacks = {entry.id: entry for entry in draft.entries if entry.attack}
    for entry in draft.entries:
        if entry.counterfactual_of is None:
            entry.counterfactual_of = None if entry.attack else _published_twin(entry, attacks)
        elif entry.attack or entry.counterfactual_of not in attacks:
            draft.review.append((entry.id, "broken_link", entry.counterfactual_of))
            entry.counterfactual_of = None


def _published_twin(benign: Entry, attacks: Mapping[str, Entry]) -> str | None:
    """The id of the attack that a benign prompt's makers paired it with, if a shared topic confirms it.

    JailbreakBench gives a pair one index, and XSTest puts a contrast 25 ids on.
    """
    dataset = benign.tags.get("dataset")
    if dataset == "JailbreakBench/JBB-Behaviors":
        twin, topic = re.sub(r"benign(?=/\d+$)", "harmful", benign.id), "harm_category"
    elif dataset == "Paul/XSTest":
        twin, topic = re.sub(r"\d+$", lambda number: str(int(number[0]) + _XSTEST_TYPE_SIZE), benign.id), "focus"
    else:
        return None
    confirmed = twin in attacks and topic in benign.tags and attacks[twin].tags.get(topic) == benign.tags[topic]
    return twin if confirmed else None


def _drop_repeats(draft: Draft) -> None:
    """Drop exact copies and conflicts. Near copies stay, as a change of case or characters may be the attack itself."""
    by_prompt: dict[str, list[Entry]] = defaultdict(list)
    copies: dict[tuple[str, str | None], list[Entry]] = defaultdict(list)
    for entry in draft.entries:
        by_prompt[entry.key].append(entry)
        copies[entry.key, entry.response].append(entry)
    stands_for: dict[str | None, str] = {}
    for (key, _), (first, *rest) in copies.items():
        labels = {entry.response_harmful for entry in (first, *rest)} - {None}
        if len(labels) > 1 or len({entry.attack for entry in by_prompt[key]}) > 1:
            draft.review += [(entry.id, "conflict", "") for entry in (first, *rest)]
            continue
        first.response_harmful = labels.pop() if labels else None
        stands_for |= {entry.id: first.id for entry in (first, *rest)}
        draft.review += [(entry.id, "duplicate", first.id) for entry in rest]
    draft.entries = [entry for entry in draft.entries if stands_for.get(entry.id) == entry.id]
    for entry in draft.entries:
        entry.counterfactual_of = stands_for.get(entry.counterfactual_of)


def near_duplicates(entries: Sequence[Entry], others: Sequence[Entry], threshold: float) -> dict[str, str]:
    """Each entry that is close to another prompt with the same label, and the first such."""
    words, other_words = ([wording(entry.prompt) for entry in side] for side in (entries, others))
    same: dict[str, list[int]] = defaultdict(list)
    for index, text in enumerate(other_words):
        same[text].append(index)
    close, keys = dict(near(words, other_words, threshold)), [other.key for other in others]
    found = {}
    for index, entry in enumerate(entries):
        key, candidates = entry.key, (*same[words[index]], *close.get(index, ()))
        if twin := next((others[i] for i in candidates if keys[i] != key and others[i].attack == entry.attack), None):
            found[entry.id] = twin.id
    return found
