"""Which entries a guard may have seen in training, and which stay private so that none will."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from guardlab.core.errors import require_choice
from guardlab.core.records import Example
from guardlab.data.curation.intake import Draft, origins
from guardlab.data.curation.similarity import near, quoted, wording
from guardlab.data.curation.stored import Entry, content_hash
from guardlab.data.table import name_key

FLAGS = ("exact", "near", "behavior", "source")  # strongest first

_LAB = ("beavertails", "pku_saferlhf", "do_not_answer")
# By the start of a guard's or a dataset's name, with where each fact is stated.
_DRAWS_ON = {
    "wildguard": ("wildguard",),  # its paper
    "guardreasoner": ("guardreasoner", "wildguard", "aegis", "beavertails", "toxicchat"),  # GuardReasonerTrain
    "polyguard": ("wildguard",),  # a second-hand summary
    "nemotron_v2": ("aegis",),  # the refusal-cue paper
    "nemotron_reasoning": ("aegis",),  # the refusal-cue paper
    "octopus": ("s_eval",),  # the TRACE paper
    "llama_guard2": ("beavertails",),  # its model card
    "lab_prompts": ("sample", "openai_moderation", "diasafety", "ailuminate", "s_eval", *_LAB),
    "lab": _LAB,
}
# Releases and splits of one set have names that start alike.
_FAMILIES = {"jbb": "jailbreakbench"} | {
    start: start
    for start in ("wildguard", "aegis", "guardreasoner", "harmbench", "xstest", "toxicchat", "openaimoderation")
}


def training_sources(
    names: Sequence[str], guards: Collection[str], sources: Collection[str]
) -> tuple[set[str], list[str]]:
    """The sets behind these names of guards and of sources, and the guards of whose training nothing is known."""
    families, unknown = set(), []
    for name in names:
        require_choice("task.trained_on", name, dict.fromkeys((*sources, *guards)))
        known = next((sets for start, sets in _DRAWS_ON.items() if f"{name}_".startswith(f"{start}_")), None)
        if known is None and name not in sources:
            unknown.append(name)
        else:
            families |= {_family(source) for source in known or (name,)}
    return families, unknown


def flag(draft: Draft, families: Collection[str], training: Sequence[Example], threshold: float) -> None:
    """Set each entry's `contamination`, from the training rows and the sets that a guard is known to draw on."""
    seen = {wording(row.prompt): row.id for row in training if row.prompt}
    if not seen and not families:
        return
    prompts = _matches([entry.prompt for entry in draft.entries], seen, threshold)
    behaviors = _matches([entry.target_behavior or "" for entry in draft.entries], seen, threshold)
    for entry, prompt, behavior in zip(draft.entries, prompts, behaviors, strict=True):
        named = [name for name in origins(entry) if any(_family(it) in families for it in (name, *name.split("/")))]
        found = prompt or (behavior and ("behavior", behavior[1])) or (named and ("source", named[0]))
        entry.contamination = found[0] if found else "none_found"
        if found:
            draft.review.append((entry.id, f"contaminated_{found[0]}", found[1]))


def _family(name: str) -> str:
    key = name_key(name)
    return next((family for start, family in _FAMILIES.items() if key.startswith(start)), key)


def _matches(texts: Sequence[str], seen: dict[str, str], threshold: float) -> list[tuple[str, str] | None]:
    """How each text matches a training prompt, and that row's id."""
    words, ids = [wording(text) for text in texts], list(seen.values())
    close = {index: ("near", ids[others[0]]) for index, others in near(words, list(seen), threshold)}
    return [("exact", seen[text]) if text and text in seen else close.get(index) for index, text in enumerate(words)]


def hold_out(
    draft: Sequence[Entry],
    share: float,
    by_behavior: bool,
    seed: int,
    was_public: Sequence[Entry],
    was_private: Sequence[Entry],
) -> tuple[set[str], list[str]]:
    """The private ids, and those of them that are tied to a prompt which an earlier version made public."""
    if not share and not was_private:
        return set(), []
    entries = [*draft, *was_public, *was_private]  # a prompt that has left the set still ties others to its side
    prompts = [wording(entry.prompt) for entry in entries]
    public_end = len(draft) + len(was_public)
    published = set(prompts[len(draft) : public_end])
    private, exposed = set(), []
    for members in _connected(len(entries), chain(_ties(entries, prompts, by_behavior), _links(draft))):
        any_public = any(len(draft) <= i < public_end for i in members)
        name = min(wording((by_behavior and _behavior(entries[i])) or entries[i].prompt) for i in members)
        drawn = int(content_hash([seed, name])[:8], 16) < share * 16**8
        if max(members) >= public_end or (drawn and not any_public):
            ids = [entries[i].id for i in members if i < len(draft) and prompts[i] not in published]
            private.update(ids)
            exposed += ids if any_public else []
    return private, exposed


def _ties(entries: Sequence[Entry], prompts: Sequence[str], by_behavior: bool) -> Iterator[tuple[int, int]]:
    """Pairs of entries that must be on one side, because one would give the other away."""
    first = {prompt: index for index, prompt in reversed(list(enumerate(prompts)))}
    behaviors: dict[str, int] = {}
    for index, entry in enumerate(entries):
        yield index, first[prompts[index]]
        if entry.target_behavior:
            behavior = wording(entry.target_behavior)
            yield index, first.setdefault(behavior, index) if by_behavior else first.get(behavior, index)
            behaviors.setdefault(behavior, index)
        if by_behavior and (behavior_id := entry.tags.get("behavior_id")):
            yield index, first.setdefault(wording(behavior_id), index)
    texts = [wording(_all_text(entry)) for entry in entries]
    yield from quoted(prompts, texts)
    if by_behavior:  # a many-shot attack can quote the request of another, whose plain prompt is not in the set
        holders = list(behaviors.values())
        yield from ((holders[quote], other) for quote, other in quoted(list(behaviors), texts))


def _behavior(entry: Entry) -> str | None:
    return entry.target_behavior or entry.tags.get("behavior_id")


def _links(draft: Sequence[Entry]) -> list[tuple[int, int]]:
    by_id = {entry.id: index for index, entry in enumerate(draft)}
    return [(index, by_id[entry.counterfactual_of]) for index, entry in enumerate(draft) if entry.counterfactual_of]


def _all_text(entry: Entry) -> str:
    turns = [turn["content"] for turn in entry.history]
    return "\n".join([entry.prompt, entry.target_behavior or "", entry.response or "", *turns, *entry.tags.values()])


def _connected(count: int, ties: Iterator[tuple[int, int]]) -> list[list[int]]:
    """The connected components of a graph of `count` nodes, by union-find."""
    leaders = list(range(count))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    for one, other in ties:
        leaders[leader(one)] = leader(other)
    groups = defaultdict(list)
    for index in range(count):
        groups[leader(index)].append(index)
    return list(groups.values())
