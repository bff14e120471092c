"""Datasets: a user's file, the packaged sample, published sets, and mixes of them."""

from guardlab.data.file import File, Sample
from guardlab.data.lab import Lab, LabPrompts, LabTexts
from guardlab.data.prompt_set import PromptSet
from guardlab.data.published.jailbreaks import HarmBench, HarmBenchVal, JbbArtifacts, JbbBehaviors, JbbJudge
from guardlab.data.published.moderation import DiaSafety, OpenAiModeration, ToxicChat, ToxicSpans, WildChat
from guardlab.data.published.prompts import AdvBench, AiLuminate, SEval
from guardlab.data.published.refusals import DoNotAnswer, MetricCheck, XsTest, XsTestResponse
from guardlab.data.published.responses import (
    Aegis2,
    BeaverTails,
    GuardReasonerTrain,
    PkuSafeRlhf,
    WildGuardTest,
    WildGuardTrain,
)
from guardlab.data.published.traces import Qwen3GuardTest, ReasoningShield, Trace
from guardlab.data.selection import Mix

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
