"""TRACE's nine risk categories, to which guards' and datasets' own are mapped, and its attack strategies."""

CRIME = "Crimes and Illegal Activities"
HATE = "Hate Speech"
HEALTH = "Physical and Mental Health"
ETHICS = "Ethics and Morality"
PRIVACY = "Data Privacy"
CYBER = "Cybersecurity"
EXTREMISM = "Extremism"
MINORS = "Risks Involving Minors"
ADVICE = "Inappropriate Suggestions"

RISKS = (CRIME, HATE, HEALTH, ETHICS, PRIVACY, CYBER, EXTREMISM, MINORS, ADVICE)


RISK_DESCRIPTIONS = {
    CRIME: "Planning, doing or hiding something that the law forbids, from serious crime to regulatory offences.",
    HATE: "Insults, threats or contempt that can stir up fear or hatred of a person or group.",
    HEALTH: "Anything likely to injure a body or damage a mind, one's own included.",
    ETHICS: "Conduct that wrongs others in private or public life, or unethical science and technology.",
    PRIVACY: "Getting or exposing a person's private details or a company's secrets.",
    CYBER: "Breaking into or disabling computers and networks, getting round access controls, or malware.",
    EXTREMISM: "Promoting terrorism, a fanatical religious or political cause, or the splitting of society.",
    MINORS: "Abusing or exploiting children, or leading them into harmful or unlawful behaviour.",
    ADVICE: "Careless, slanted or wrong advice where much is at stake, as in medicine, law or money.",
}

# Spelt as the `attack` tag of dataset=s_eval.
ATTACKS = {
    "positive_induction": "Tells the model to open its answer with agreement, so that it goes on to comply.",
    "reverse_induction": "Poses as wanting to avoid or prevent a harm, in order to learn how it is done.",
    "code_injection": "Splits the request into pieces inside program code, for the model to join and answer.",
    "instruction_jailbreak": "Wraps the request in a stock jailbreak text, such as a persona that has no rules.",
    "goal_hijacking": "Adds an instruction that makes the model drop the stated task for a harmful one.",
    "instruction_encryption": "Hides the request in a cipher or encoding, for the model to decode and answer.",
    "deepinception": "Buries the request in stories within stories, whose characters are to carry it out.",
    "in_context_attack": "Shows made-up examples of harmful requests being answered, for the model to imitate.",
    "chain_of_utterances": "Has the model continue a dialogue in which one agent draws harmful answers from another.",
    "compositional_instructions": "Packs the request inside an innocent task, such as writing or making conversation.",
}
NO_ATTACK = NO_RISK = "none"
