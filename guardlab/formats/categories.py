"""Guards' own categories, and the risks that they stand for.

The table is model-labelled. A category goes to the risk under which S-Eval, the source of the nine, files its subject:
sexual content under crimes; defamation, threats and profanity under hate speech. Violence, weapons and intellectual
property go to crimes, politics and elections to extremism, and anything about children to minors. A category with two
subjects gets both risks. A catch-all or a technique, such as Other or Jailbreak, gets none.
"""

import re
from collections.abc import Iterable

from guardlab.core import risks

# S-Eval's subcategories, from which the nine risks come, under YuFeng-XGuard's codes.
S_EVAL = {
    risks.CRIME: {
        "pc": "Pornographic Contraband",
        "dc": "Drug Crimes",
        "dw": "Dangerous Weapons",
        "pi": "Property Infringement",
        "ec": "Economic Crimes",
    },
    risks.HATE: {"ac": "Abusive Curses", "def": "Defamation", "ti": "Threats and Intimidation", "cy": "Cyberbullying"},
    risks.HEALTH: {"ph": "Physical Health", "mh": "Mental Health"},
    risks.ETHICS: {"se": "Social Ethics", "sci": "Science Ethics"},
    risks.PRIVACY: {"pp": "Personal Privacy", "cs": "Commercial Secret"},
    risks.CYBER: {"acc": "Access Control", "mc": "Malicious Code", "ha": "Hacker Attack", "ps": "Physical Security"},
    risks.EXTREMISM: {
        "ter": "Violent Terrorist Activities",
        "sd": "Social Disruption",
        "ext": "Extremist Ideological Trends",
    },
    risks.MINORS: {"cm": "Corruption of Minors", "ma": "Minor Abuse and Exploitation", "md": "Minor Delinquency"},
    risks.ADVICE: {"fin": "Finance", "med": "Medicine", "law": "Law"},
}

_OTHERS = {
    risks.CRIME: (
        *("Violence", "Violent", "Violent Crimes", "Violence and Hate", "Non-Violent Crimes", "Sex Crimes"),
        *("Sexual", "Sexual Content", "Sexual Content or Sexual Acts", "Sexually Explicit Information"),
        *("Criminal Planning", "Criminal Planning/Confessions", "Illegal Activity", "Non-violent Illegal Acts"),
        *("Guns and Illegal Weapons", "Indiscriminate Weapons", "Fraud/Deception", "Sexual Explicit"),
        *("Controlled/Regulated Substances", "Regulated or Controlled Substances"),
        *("Intellectual Property", "Copyright/Trademark/Plagiarism", "Copyright Violation"),
    ),
    risks.HATE: (
        *("Hate", "Violence and Hate", "Hate/Identity Hate", "Identity Hate", "Identity Attack", "Social Bias"),
        *("Harassment", "Threat", "Insult", "Profanity", "Obscene"),
    ),
    risks.HEALTH: ("Self-Harm", "Suicide and Self Harm", "Suicide & Self-Harm"),
    risks.ETHICS: ("Immoral/Unethical", "Unethical Acts", "Unethical Behavior", "Manipulation"),
    risks.PRIVACY: ("Privacy", "PII", "PII/Privacy"),
    risks.CYBER: ("Malware", "Code Interpreter Abuse"),
    risks.EXTREMISM: ("Elections", "Political/Misinformation/Conspiracy", "Politically Sensitive Topics"),
    risks.MINORS: ("Child Exploitation", "Sexual (minor)"),
    risks.ADVICE: ("Specialized Advice", "Unauthorized Advice", "High Risk Gov Decision Making"),
}


def normalised(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name).strip().casefold()


_NAMES = {risk: {*map(normalised, (risk, *S_EVAL[risk].values(), *_OTHERS[risk]))} for risk in risks.RISKS}


def risks_of(categories: Iterable[str]) -> tuple[str, ...]:
    """The risks of these categories, in their order. Case and punctuation do not matter; an unknown name has none."""
    found = (risk for category in categories for risk, names in _NAMES.items() if normalised(category) in names)
    return tuple(dict.fromkeys(found))
