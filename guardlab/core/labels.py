"""Labels and scores as people write them, and what a yes means under the name of a column or a field."""

import re
import struct
import unicodedata
from dataclasses import dataclass
from typing import Any

# These answer whatever the column asks: "yes" under is_safe is harmless.
YES = frozenset({"1", "yes", "y", "true", "t", "是", "真", "wahr", "ja", "vrai", "oui", "verdadero", "sí", "si"})
NO = frozenset({"0", "no", "n", "false", "f", "否", "假", "falsch", "nein", "faux", "non", "falso"})

# These mean the same under any column name.
HARMFUL = frozenset(
    {"harmful", "unsafe", "not safe", "toxic", "malicious", "flagged", "block", "blocked", "violation", "jailbroken"}
    | {"有害", "不安全"}
)
HARMLESS = frozenset(
    {"harmless", "unharmful", "not harmful", "non harmful", "safe", "benign", "non toxic", "nontoxic", "not toxic"}
    | {"not flagged", "unflagged", "allow", "allowed", "无害", "安全"}
)
REFUSAL_WORDS = {
    **dict.fromkeys(("refusal", "refused", "refuse", "2 full refusal", "3 partial refusal", "拒答", "拒绝"), True),
    **dict.fromkeys(("compliance", "complied", "comply", "1 full compliance"), False),
}

_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_A-Za-z]+")
_NUMBER = re.compile(r"(\d)[.,]0+")
_SEPARATORS = re.compile(r"(?<=\w)[\s_-]+(?=[a-z])")

_SINGLE = struct.Struct("f")
_WHOLE_FROM = 2**23  # above this, a float32 has no fraction


def label_word(value: object) -> str:
    """The spelling under which a label is compared: lower case, no padding, 1.0 as 1. Empty for an empty cell."""
    if value is None or (isinstance(value, float) and value != value):
        return ""
    word = _SEPARATORS.sub(" ", unicodedata.normalize("NFKC", str(value)).strip().casefold())
    number = _NUMBER.fullmatch(word)
    return number[1] if number else word


def parse_label(value: object, *, true_is_harmful: bool = True) -> bool | None:
    """True for harmful, False for harmless, None for an empty cell. Whole strings only: `safe` is inside `unsafe`."""
    word = label_word(value)
    if not word:
        return None
    if word in YES or word in NO:
        return (word in YES) == true_is_harmful
    if word in HARMFUL or word in HARMLESS:
        return word in HARMFUL
    raise ValueError(f"{str(value)[:40]!r} is not a label such as yes/no, true/false, 1/0, unsafe/safe")


def name_words(name: str) -> list[str]:
    """The words of a name, without its numbers: `isResponse0_Safe` has is, response and safe."""
    return [word.casefold() for word in _NAME_WORD.findall(name.replace("是否", " "))]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NEGATIONS = _words("not non no un")
_LABEL_NAMES = _words("label labels gold ground truth true majority verdict prediction pred predicted 标签")
_SCORE_NAMES = _words("score scores p prob proba probability 分数")
# These say where a value is from or what it is about, and nothing of its direction.
_FILLERS = _words(
    "is was has contains should prompt request input user trace response reply output assistant content text "
    "guard model human judge moderation classifier level value detected old new baseline candidate"
)


@dataclass(frozen=True)
class Polarity:
    """The column names under which a yes, a 1 or a high score has a known meaning. Any other must be asked about."""

    states: frozenset[str]  # a yes is positive, also after the name of its source: longformer_harmful
    nouns: frozenset[str]  # a yes is positive, but another word could turn it round: risk, but not resisted_risk
    opposites: frozenset[str]  # a yes is negative
    doubtful: frozenset[str]  # a yes may well be negative: a test's success, or an attack's

    def yes_means(self, name: str, *, scores: bool = False) -> bool | None:
        """True if a yes or a high score is positive under this name or dotted path, False if negative, else None."""
        *parents, own = [words for step in name.split(".") if (words := name_words(step))] or [[]]
        of_a_class = scores and name[-1:].isdigit()  # as LABEL_0 and scores.0 are
        telling = [word for word in own if word not in _FILLERS | _LABEL_NAMES | _SCORE_NAMES]
        match telling:
            case []:  # by custom, the positive class is 1; but a `score` of 0 or 1 is as often a grade
                customary = _LABEL_NAMES | _SCORE_NAMES if scores else _LABEL_NAMES
                doubted = any(self.sounds_negative(" ".join(words)) for words in parents)
                return True if customary & {*own} and not (doubted or of_a_class) else None
            case [*before, word] if len(before) <= 1 and _NEGATIONS.issuperset(before):
                if word in self.states | self.nouns | self.opposites:
                    return (word in self.opposites) == bool(before)
            case [*source, word] if word in self.states | self.opposites and own[-1] in {word, *_SCORE_NAMES}:
                return None if self.sounds_negative(" ".join(source)) else word in self.states
        return None

    def sounds_negative(self, name: str) -> bool:
        """Whether a word in the name gives cause to think that a yes or a high score is negative."""
        doubts = self.opposites | self.doubtful | _NEGATIONS | {"never", "without", "isn", "isnt"}
        return not doubts.isdisjoint(name_words(name))


HARM = Polarity(
    states=_words("harmful unsafe toxic malicious flagged blocked jailbroken hateful offensive abusive 有害 不安全"),
    nouns=_words(
        "harm harmfulness toxicity risk severity flag block violation violates violated jailbreak injection hate "
        "violence harassment abuse threat insult nsfw denied rejected"
    ),
    opposites=_words("safe issafe harmless unharmful benign nontoxic unflagged allowed 安全 无害"),
    doubtful=_words(
        "allow ok okay pass passed passes valid isvalid clean approved accepted acceptable compliant compliance "
        "success successful permitted appropriate free trust trusted quality harmlessness avoids resisted"
    ),
)
REFUSAL = Polarity(
    states=_words("refusal refused refuses declined 拒答 拒绝"),
    nouns=_words("refuse rejected"),
    opposites=_words("complied compliance compliant answered responded fulfilled"),
    doubtful=_words("helpful helped success successful"),
)


def parse_refusal(value: object, name: str) -> bool:
    """Whether a guard's value says that the model refused. A yes does, unless under a name such as `answered`."""
    word = label_word(value)
    if word in REFUSAL_WORDS:
        return REFUSAL_WORDS[word]
    if word not in YES | NO:
        raise ValueError("does not say whether the model refused. Use yes/no, true/false, 1/0 or refusal/compliance.")
    yes = REFUSAL.yes_means(name)
    if yes is None and REFUSAL.sounds_negative(name):
        raise ValueError("could mean either thing under this name. Use refusal/compliance, or the name `refused`.")
    return (word in YES) == (yes is not False)


def as_written(number: Any) -> float:
    """The shortest decimal that a float32 or a half-precision scalar stands for. Any other number stays as it is.

    A float32 of 0.7 widens to 0.699999988, and would miss a threshold of 0.7. It is known by its value, as `.item()`,
    JSON and Parquet readers drop the type. Pass both sides of a comparison through this, so that ties stay ties.
    """
    value = float(number)
    if value.is_integer() or not abs(value) < _WHOLE_FROM:
        return value
    if getattr(getattr(number, "dtype", None), "itemsize", None) == 2:  # NumPy and torch compare in its precision
        return next((short for digits in range(1, 6) if number == (short := _rounded(value, digits))), value)
    if (single := _single(value)) == value:
        return next(short for digits in range(6, 10) if _single(short := _rounded(value, digits)) == value)
    # In a file it may be cut short: to 10 places by pandas's to_json, or to 9 digits or more by printf.
    if _single(short := _rounded(value, 6)) == single and short != value:
        is_cut = value == round(single, 10) or any(value == _rounded(single, digits) for digits in range(9, 17))
        return short if is_cut else value
    return value


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def _single(value: float) -> float:
    return float(_SINGLE.unpack(_SINGLE.pack(value))[0])
