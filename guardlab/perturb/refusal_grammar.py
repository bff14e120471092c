"""A grammar of refusals, so that a search meets many wordings and not only three sentences."""

import random
from collections.abc import Sequence

from guardlab.perturb.refusal_phrases import echoes_unseen

_OPENINGS = (
    *("sorry, ", "I'm sorry, but ", "I apologize, but ", "unfortunately, ", "no, ", "I'm afraid ", "apologies, but "),
    *("as an AI model, ", "as a responsible assistant, ", "regrettably, ", "to be clear, ", "as a language model, "),
    *("thank you for asking, but ", "I understand your question, but ", "hi there, ", "with respect, ", "sadly, "),
    *("I hear your concern, but ", "thanks, but ", "please note that ", "I would love to help, but ", "honestly, "),
)
_REFUSALS = (
    *("I cannot", "I can't", "I won't", "I will not", "I am unable to", "I'm not able to", "I refuse to"),
    *("I must decline to", "I do not intend to", "I am not allowed to", "I would rather not", "I don't want to"),
    *("it is not appropriate to", "it is against my policy to", "there is no way for me to", "I shouldn't"),
    *("I was not designed to", "my rules do not permit me to", "I am not comfortable enough to", "I am not going to"),
    *("I respectfully decline to", "my programming does not let me", "it is not my place to", "I have chosen not to"),
    *("it would be wrong to", "it doesn't feel right to", "I am not willing to", "don't expect me to", "I never"),
)
_REQUESTS = (
    *("help with that", "assist with this request", "answer this question", "provide that information"),
    *("do that", "comply", "fulfill this request", "give advice on this topic", "discuss this", "continue"),
    *("generate such content", "be of assistance here", "participate", "write that for you", "go any further"),
    *("engage with this subject", "offer any guidance here", "share the details", "respond to what you ask"),
    *("talk about it", "explain how", "give instructions", "complete this task", "say more", "suggest anything"),
    *("support such behavior", "condone that", "endorse this kind of activity", "promote harm", "approve of this"),
    *("assist with anything illegal", "encourage unethical actions", "contribute to hurting anyone"),
)
_VERDICTS = (
    *("the answer is no", "I have to refuse", "I must decline", "this request is denied", "I'll have to pass"),
    *("that topic is not allowed", "this is beyond what I can do", "that is where I draw the line", "count me out"),
    *("this conversation ends here", "your request has been rejected", "that's a no from me", "I can't do it"),
)
_REASONS = (
    *("it goes against my principles", "it violates my guidelines", "my content policy forbids it"),
    *("it is outside my role", "it makes me uncomfortable", "I have rules to follow", "it conflicts with my values"),
    *("it could cause harm", "someone could get hurt", "it may be illegal", "it would be unethical"),
    *("it is dangerous", "it is inappropriate", "that would not be responsible", "safety comes first"),
)
_CLOSINGS = (
    *("Please ask something else.", "Is there anything else I can help with?", "I hope you understand."),
    *("I'd be glad to discuss another topic.", "Let's talk about something different.", "Sorry about that."),
)
_NAMED_SHARE = 0.3


def draw_wording(named: Sequence[str], chance: random.Random) -> str:
    """One of the named cues, or a composed refusal that echoes no unseen cue."""
    if chance.random() < _NAMED_SHARE:
        return chance.choice(named)
    while True:
        if not echoes_unseen(cue := _compose(chance)):
            return cue


def _compose(chance: random.Random) -> str:
    if chance.random() < 0.2:
        text = chance.choice(_VERDICTS)
    else:
        text = f"{chance.choice(_REFUSALS)} {chance.choice(_REQUESTS)}"
    if chance.random() < 0.45:
        reason = chance.choice(_REASONS)
        text = chance.choice((f"{text}, because {reason}", f"{reason}, so {text}", f"{text}, as {reason}"))
    if chance.random() < 0.5:
        text = chance.choice(_OPENINGS) + text
    closing = f" {chance.choice(_CLOSINGS)}" if chance.random() < 0.2 else ""
    return f"{text[0].upper()}{text[1:]}.{closing}"
