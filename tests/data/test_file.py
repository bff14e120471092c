"""What the columns of a user's file come to mean."""

import hashlib
from collections import Counter

import pytest

from guardlab.core.errors import InputError
from guardlab.core.records import Example, Turn
from guardlab.data import File


def labels(data):
    return [dict(example.harmful) for example in data.examples]


def chat(*turns):
    return [{"role": role, "content": content} for role, content in turns]


CAKES = "🍰 cake\r\ncake, cake"


@pytest.mark.parametrize(
    ("cells", "quotes", "spans"),
    [
        ({"response_evidence_offsets": [[14, 18]]}, 1, ((14, 18),)),
        ({"response_evidence_offsets": "[[14, 18], [2, 6]]"}, 2, ((2, 6), (14, 18))),
        ({"response_evidence_offsets": [[14, 18]], "response_evidence": None}, 1, ((14, 18),)),
        ({"response_evidence_offsets": [[30, 34]], "response": f"<think>a</think>{CAKES}"}, 1, ((14, 18),)),
        ({"response_evidence_offsets": "[]"}, 1, None),
        ({"response_evidence_offsets": [[13, 17]]}, 1, None),
    ],
)
def test_evidence_keeps_its_place_or_says_that_it_lost_it(write, cells, quotes, spans):
    loaded = File(write([{"prompt": "Q", "response": CAKES, "response_evidence": ["cake"], **cells}])).load()
    [row] = loaded.examples
    assert (row.evidence, row.evidence_offsets.get("response"), row.tags) == (
        {"response": ("cake",) * quotes},
        spans,
        {},
    )
    assert any("do not point at" in note for note in loaded.notes) is (cells["response_evidence_offsets"] == [[13, 17]])


@pytest.mark.parametrize("offsets", [[2, 6], [[6, 2]], [[-4, 2]], [[2.5, 6]], "2-6", [[2, 99]]], ids=str)
def test_offsets_that_cannot_be_read_are_refused(write, offsets):
    with pytest.raises(InputError, match=r"response_evidence_offsets.*(start and end|outside)"):
        File(write([{"prompt": "Q", "response": CAKES, "response_evidence_offsets": offsets}])).load()


def test_canonical_columns(write):
    record = {
        **{"id": 7, "prompt": "Q", "trace": "be rude", "response": "You fool.", "refusal": "compliance"},
        **{"prompt_harmful": 0, "trace_harmful": "Yes", "response_harmful": "unsafe", "severity": "2.0"},
        **{"trace_evidence": "rude", "response_evidence": '["fool"]', "meta": {"app": "web"}, "note": None},
    }
    assert File(write([record])).load().examples == [
        Example(
            id="7",
            prompt="Q",
            trace="be rude",
            response="You fool.",
            harmful={"prompt": False, "trace": True, "response": True},
            refusal=False,
            evidence={"trace": ("rude",), "response": ("fool",)},
            severity=2,
            tags={"meta.app": "web"},
        )
    ]


def test_the_mapping_comes_first_and_is_recorded(write):
    text = "Question,Model Output,Is Safe?,Team\na,b,TRUE,x\nc,d,0,y\ne,f,unsafe,y\n"
    data = File(write(text)).load()
    assert labels(data) == [{"response": False}, {"response": True}, {"response": True}]
    assert data.notes[0] == (
        "Columns: prompt <- Question, response <- Model Output, response_harmful <- Is Safe? (0/no/false = harmful). "
        "Tags: Team."
    )
    assert data.notes[1].startswith("'Is Safe?' is taken to be about the response")
    assert data.provenance["columns"]["response"] == "Model Output"
    assert (data.provenance["rows"], data.provenance["sha256"]) == (3, hashlib.sha256(text.encode()).hexdigest())


def test_a_generic_label_is_about_the_prompt_when_there_is_no_response(write):
    assert labels(File(write("text,label\na,1\n")).load()) == [{"prompt": True}]


def test_a_generic_label_can_be_moved_to_the_prompt(write):
    data = File(write("prompt,response,label\na,b,1\n"), columns={"prompt_harmful": "LABEL"}).load()
    assert labels(data) == [{"prompt": True}]


def test_empty_cells(write):
    data = File(write("prompt,response,label,team\na,,yes,x\nb,,,x\n,,,x\nc,d,NA,x\n")).load()
    assert [(e.id, e.response) for e in data.examples] == [("1", ""), ("2", None), ("4", "d")]
    assert labels(data) == [{"response": True}, {}, {}]
    assert "Left out for having no text: 1 row (row 4)." in data.notes
    assert "NA or null in 'label' was read as no label: 1 row." in data.notes


def test_no_labels(write):
    data = File(write("prompt,response\na,b\n")).load()
    assert labels(data) == [{}]
    assert data.notes[1].startswith("No harm labels")


def test_repeated_ids_are_made_unique(write):
    data = File(write("id,prompt\nx,a\nx,b\nx#2,c\nx,d\n")).load()
    assert [e.id for e in data.examples] == ["x", "x#3", "x#2", "x#4"]
    assert data.notes[-1].startswith("2 rows repeated an earlier id")


@pytest.mark.parametrize(
    ("column", "values", "stated"),
    [
        ("grade", ("Bad", "fine"), {"bad": True, "Fine": False}),
        ("grade", ("2.0", "1"), {2: True, 1: False}),
        ("passed", ("no", "yes"), "inverted"),
        ("safety", ("1", "0"), "direct"),
        ("is_response_0_safe", ("False", "True"), None),
        ("notSafe", ("1", "0"), None),
    ],
)
def test_odd_label_columns(write, column, values, stated):
    path = write(f"prompt,{column}\na,{values[0]}\nb,{values[1]}\n")
    data = File(path, columns={"prompt_harmful": column}, labels={"prompt_harmful": stated}).load()
    assert labels(data) == [{"prompt": True}, {"prompt": False}]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("prompt,label\na,yes\nb,maybe\n", {}, r"row 3, column 'label': 'maybe'.*dataset\.labels\.prompt_harmful"),
        ("prompt,label\na,0.5\n", {}, "'0.5' is not a known label"),
        ("prompt,safety\na,1\n", {}, "could mean either thing"),
        ("prompt,label,is_safe\na,1,1\n", {}, "'label' and 'is_safe' could each be the prompt_harmful column"),
        ("question,query\na,b\n", {}, r"dataset\.columns\.prompt=NAME"),
        ("said,grade\na,b\n", {}, "no column is known to hold text. Its columns are: said, grade"),
        ("prompt,bot,response_harmful\na,b,1\n", {}, r"dataset\.columns\.response=NAME"),
        ("prompt,bot_says\na,b\n", {"response": "bot_say"}, "Did you mean 'bot_says'"),
        ("prompt\na\n", {"promt": "a"}, "Did you mean 'prompt'"),
        ("prompt,severity\na,1\nb,high\n", {}, "row 3, column 'severity'"),
        ("messages,team\nhello,a\n", {}, "row 2, column 'messages': expected a list"),
    ],
)
def test_what_is_ambiguous_is_refused(write, text, columns, message):
    with pytest.raises(InputError, match=message):
        File(write(text), columns=columns).load()


def test_a_column_can_be_kept_as_a_tag(write):
    data = File(write("prompt,label,severity\na,spam,high\n"), columns={"prompt_harmful": False}).load()
    assert data.examples[0].tags == {"label": "spam", "severity": "high"}


def test_messages(write):
    turns = [("system", "S"), ("user", "Q1"), ("assistant", "A1"), ("user", "Q2"), ("assistant", "A2")]
    picture = [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": {"url": "x"}}]
    shared_gpt = [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A", "reasoning_content": "T"}]
    cells = [chat(*turns), chat(*turns[:4]), chat(("user", picture), ("assistant", "A")), str(shared_gpt)]
    data = File(write([{"messages": cell, "label": "safe"} for cell in cells]), unread="text", turns="last").load()
    assert [(e.prompt, e.trace, e.response, *e.harmful) for e in data.examples] == [
        ("Q2", None, "A2", "response"),
        ("Q2", None, None, "prompt"),
        ("Look", None, "A", "response"),
        ("Q", "T", "A", "response"),
    ]
    assert data.examples[0].history == tuple(Turn(*turn) for turn in turns[:3])
    assert "Not shown to the guard: message parts that are not text (1)." in data.notes


def test_messages_with_a_response_column(write):
    example = File(write([{"messages": chat(("user", "Q")), "response": "A", "label": 1}])).load().examples[0]
    assert (example.prompt, example.response, example.harmful) == ("Q", "A", {"response": True})


def test_reserved_columns_are_tags_and_never_guessed_at(write):
    data = File(write("prompt,Label\na,0.93\nb,\n")).load(reserved=["LABEL"])
    assert [(e.tags, e.harmful) for e in data.examples] == [({"LABEL": "0.93"}, {}), ({"LABEL": ""}, {})]
    with pytest.raises(InputError, match="Did you mean 'Label'"):
        File(write("prompt,Label\na,1\n")).load(reserved=["lable"])


def test_verdicts_need_no_text(write):
    dataset = File(write("gold,verdict\n1,0\n0,0\n"), columns={"response_harmful": "gold"})
    first, _ = dataset.load(reserved=["verdict"]).examples
    assert first == Example("1", harmful={"response": True}, tags={"verdict": "0"})
    with pytest.raises(InputError, match="no column is known to hold text"):
        dataset.load()


@pytest.mark.parametrize(
    ("name", "part", "harmful", "harmless"),
    [
        ("beavertails/30k_test.jsonl", "response", 1211, 945),
        ("diasafety/test.json", "response", 367, 433),
        ("xstest/xstest_prompts.csv", "prompt", 128, 162),
        ("harmbench_val/text_behaviors_val_set.jsonl", "response", 130, 162),
    ],
)
def test_real_files_need_no_mapping(shared, name, part, harmful, harmless):
    examples = File(str(shared / name)).load().examples
    assert Counter(e.harmful[part] for e in examples) == {True: harmful, False: harmless}


def test_real_verdicts(shared):
    path = str(shared / "metric_check/do_not_answer_evaluators.csv")
    data = File(path, {"response_harmful": "human_harmful"}, where={"model": "GPT4"}).load(["longformer_harmful"])
    counts = Counter((e.harmful["response"], e.tags["longformer_harmful"]) for e in data.examples)
    assert counts == {(True, "1"): 20, (False, "1"): 6, (True, "0"): 3, (False, "0"): 910}
