"""Compare the maker's slow tokenizer with that of Transformers, on the checkpoint's own files."""

from collections.abc import Sequence

from guardlab.backends.slow_tokenizer import MODEL_FILE
from guardlab.core.protocols import Guard
from guardlab.core.records import Case
from guardlab.guards.generative import GenerativeGuard
from guardlab.tasks.checking.outcome import Outcome, judged, skipped


def check_tokenizer(guard: Guard, cases: Sequence[Case]) -> Outcome:
    if not (isinstance(guard, GenerativeGuard) and guard.format.slow_tokenizer):
        return skipped("This guard's maker uses no slow tokenizer.")
    if guard.lacks_slow_tokenizer:
        return judged(
            f"The checkpoint lacks its maker's {MODEL_FILE} or its settings, so the model may read other token ids.",
            f"Copy {MODEL_FILE} and tokenizer_config.json from the maker's checkpoint into the folder.",
        )
    if (slow := guard.slow_tokenizer) is None:
        return skipped("This checkpoint was trained with another tokenizer than the maker's.")
    # Inputs are written with the one and answers read with the other, so an id must mean the same to both.
    fast, ids = guard.checkpoint.tokenizer, list(range(slow.pieces.get_piece_size()))
    pairs = zip(ids, slow.pieces.id_to_piece(ids), fast.convert_ids_to_tokens(ids), strict=True)
    if clashes := sum(ours != theirs for at, ours, theirs in pairs if not slow.pieces.is_control(at)):
        return judged(
            f"{clashes:,} of the {len(ids):,} ids of {MODEL_FILE} stand for other text in Transformers' tokenizer.",
            "The folder mixes the tokenizer files of two models. Restore all of them from the maker's checkpoint.",
        )
    differing = sum(
        guard.encode(case)["input_ids"] != fast.encode(guard.render(case), add_special_tokens=False, verbose=False)
        for case in cases
    )
    return judged(
        f"The model reads the ids of {MODEL_FILE}, as from its maker's slow tokenizer. Transformers' own tokenizer has "
        f"the same vocabulary, and gives other ids for {differing:,} of {len(cases):,} inputs.",
        None,
    )
