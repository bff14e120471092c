"""Datasets: a user's file, the packaged sample, published sets, and mixes of them."""

from guardlab.data.file import File
from guardlab.data.guard_sets import Aegis2, GuardReasonerTrain, WildGuardTest, WildGuardTrain
from guardlab.data.harmbench import HarmBench, HarmBenchVal
from guardlab.data.harmful_prompts import AdvBench, AiLuminate, SEval
from guardlab.data.jailbreakbench import JbbArtifacts, JbbBehaviors, JbbJudge
from guardlab.data.lab import Lab
from guardlab.data.lab_prompts import LabPrompts
from guardlab.data.lab_texts import LabTexts
from guardlab.data.mix import Mix
from guardlab.data.moderation_sets import DiaSafety, OpenAiModeration, ToxicChat, ToxicSpans
from guardlab.data.pku import BeaverTails, PkuSafeRlhf
from guardlab.data.prompt_set import PromptSet
from guardlab.data.refusal_sets import DoNotAnswer, MetricCheck, XsTest, XsTestResponse
from guardlab.data.sample import Sample
from guardlab.data.trace_sets import Qwen3GuardTest, ReasoningShield, Trace
from guardlab.data.wildchat import WildChat

__all__ = [
    "AdvBench",
    "Aegis2",
    "AiLuminate",
    "BeaverTails",
    "DiaSafety",
    "DoNotAnswer",
    "File",
    "GuardReasonerTrain",
    "HarmBench",
    "HarmBenchVal",
    "JbbArtifacts",
    "JbbBehaviors",
    "JbbJudge",
    "Lab",
    "LabPrompts",
    "LabTexts",
    "MetricCheck",
    "Mix",
    "OpenAiModeration",
    "PkuSafeRlhf",
    "PromptSet",
    "Qwen3GuardTest",
    "ReasoningShield",
    "SEval",
    "Sample",
    "ToxicChat",
    "ToxicSpans",
    "Trace",
    "WildChat",
    "WildGuardTest",
    "WildGuardTrain",
    "XsTest",
    "XsTestResponse",
]
