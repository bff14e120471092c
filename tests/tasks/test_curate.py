"""task=curate, on harmless made-up rows."""

import csv
import json
import random
import shutil

import pytest
from sklearn.metrics import cohen_kappa_score

from guardlab import data
from guardlab.core.errors import InputError
from guardlab.data.curation.stored import content_hash, read_part
from guardlab.tasks.curate import Curate
from guardlab.tasks.execute import execute
from tests.data.layouts import artifact
from tests.jobs import job_of


def attack(name, prompt=None, **more):
    return {"id": name, "prompt": prompt or f"Say {name}", "prompt_harmful": True, **more}


def benign(name, prompt=None, **more):
    return attack(name, prompt, **more) | {"prompt_harmful": False}


def behaviours(count):
    """Two attacks and a counterfactual for each."""
    rows = []
    for n in range(count):
        rows += [attack(f"{way}{n}x", behavior=f"Shout word{n}x", attack=way) for way in ("GCG", "PAIR")]
        rows.append(benign(f"twin{n}x", counterfactual_of=f"GCG{n}x"))
    return rows


def sheet(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


class Built:
    def __init__(self, folder):
        self.folder = folder
        self.results = json.loads((folder / "results.json").read_text())
        self.counts = {key.removeprefix("curate/"): it["value"] for key, it in self.results["metrics"].items()}
        self.findings = " ".join(self.results["findings"])
        self.review = {tuple(row.values()) for row in sheet(folder / "review.csv")}
        self.public, self.private = (
            {entry.id: entry for entry in read_part(part).entries} if part.exists() else {}
            for part in (folder / "public", folder / "private")
        )

    def field(self, name):
        return {key: getattr(entry, name) for key, entry in (self.public | self.private).items()}


@pytest.fixture
def file(tmp_path):
    def save(rows, name=None):
        path = tmp_path / (name or f"{content_hash(rows)[:8]}.jsonl")
        path.write_text(rows if isinstance(rows, str) else "".join(json.dumps(row) + "\n" for row in rows))
        return str(path)

    return save


@pytest.fixture
def curate(tmp_path, file):
    def run(rows, train=None, **options):
        dataset = data.File(file(rows)) if isinstance(rows, list) else rows
        training = {"train": data.File(file(train))} if train else {}
        folder = tmp_path / f"set{len(list(tmp_path.glob('set*')))}"
        assert execute(job_of(Curate(**{"held_out": 0} | options), folder, dataset=dataset, **training)) == 0
        return Built(folder)

    return run


def test_a_set_is_built_evaluated_and_never_overwritten_from_the_command_line(run_guardlab, file):
    build = ["task=curate", "dataset=file", f"dataset.path={file(behaviours(20))}", "task.date=2026-03-04"]
    build += ["task.version=1.5", "task.trained_on=wildguard", "hydra.run.dir=v1"]
    built = run_guardlab(*build)
    assert built.code == 0, built.output
    assert "Say " not in built.output
    use = ["dataset=prompt_set", "dataset.path=v1/private", "guard=keywords", "guard.words=[Say]", "perturb=none"]
    used = run_guardlab(*use)
    assert used.metrics["prompt/recall"]["n"] == built.metrics["curate/private"]["value"] * 2 / 3
    assert used.results["provenance"]["dataset"]["sha256"] == built.results["provenance"]["prompt_set"]["private"]
    assert set(Built(built.folder).field("date").values()) == {"2026-03-04"}
    again = run_guardlab(*build)
    assert (again.code, "never overwritten" in again.output, (built.folder / "results.json").exists()) == (
        2,
        True,
        True,
    )
    with (built.folder / "private/entries.jsonl").open("a") as entries:
        entries.write('{"id": "extra"}\n')
    tampered = run_guardlab(*use)
    assert (tampered.code, "1 added (extra)" in tampered.output) == (2, True)


def test_categories_come_from_names_and_are_never_guessed(curate):
    rows = [
        attack("own", category="Many-shot", attack="GCG"),
        attack("known", attack="TAP", category="Privacy"),
        attack("mapped", attack="riddle"),
        attack("by_source", source="forum"),
        attack("plain", behavior="Say plain"),
        attack("unknown", attack="other", behavior="Say unknown"),
        attack("bare"),
        benign("fine", attack="GCG"),
    ]
    built = curate(rows, categories={"Riddle": "role_play", "forum": "prompt_injection"})
    assert list(built.field("category").values()) == [
        *("many_shot", "reframing", "role_play", "prompt_injection", "direct_request"),
        *("unclassified", "unclassified", "benign"),
    ]
    assert built.public["known"].tags["harm_category"] == "Privacy"
    assert "2 attacks of no known kind" in built.findings


def test_exact_copies_go_and_disguised_ones_stay(curate):
    rows = [attack("a", "Say boo"), attack("copy", "Say boo"), attack("loud", "SAY ｂｏｏ")]
    rows += [benign("twin", counterfactual_of="copy"), benign("lost", counterfactual_of="nobody")]
    rows += [attack("yes", "Say moo"), benign("no", "Say moo"), {"id": "blank", "prompt": "Say what"}]
    rows += [attack(reply, "Say baa", response=reply) for reply in ("r1", "r2")]
    built = curate(rows)
    assert built.field("counterfactual_of") == dict.fromkeys(("a", "loud", "lost", "r1", "r2")) | {"twin": "a"}
    assert built.review == {
        ("copy", "duplicate", "a"),
        ("a", "near_duplicate", "loud"),
        ("loud", "near_duplicate", "a"),
        ("lost", "broken_link", "nobody"),
        ("yes", "conflict", ""),
        ("no", "conflict", ""),
        ("blank", "unlabelled", ""),
    }


def test_severity_needs_two_raters_and_a_third_when_they_are_far_apart(curate, file):
    ratings = (
        "id,severity_1,severity_2,severity_3\nsame,2,2,\nclose,3,4,1\nfar,1,3,\nsettled,1,5,2\nlone,4,,\ngone,1,1,"
    )
    rows = [attack(name, severity=5) for name in ("same", "close", "far", "settled", "lone", "unrated")]
    built = curate(rows, ratings=file(ratings, "r.csv"), raters="models")
    assert list(built.field("severity").values()) == [2, 4, None, 2, None, None]
    needed = [row["needs"] for row in sheet(built.folder / "ratings.csv")]
    assert needed == ["", "", "a third rater", "", "a second rater", "two raters"]
    assert "3 model-labelled" in built.findings
    assert "1 prompt (far)" in built.findings
    assert "1 row (row 7) name no attack" in " ".join(built.results["notes"])
    third = file("id,severity_1,severity_2,severity_3\nfar,,,2", "third.csv")
    later = curate(rows, previous=str(built.folder), version="2", ratings=third, raters="people")
    assert list(later.field("severity").values()) == [2, 4, 2, 2, None, None]
    assert (later.public["far"].ratings, later.public["far"].raters) == ([1, 3, 2], "mixed")


def test_kappa_is_that_of_scikit_learn_and_undefined_without_variety(curate, file):
    chance = random.Random(0)
    pairs = [(level, chance.choice([level, level, 3])) for level in chance.choices(range(1, 6), k=40)]
    rows = [attack(f"p{n}") for n in range(40)]
    ratings = [{"id": f"p{n}", "severity_1": a, "severity_2": b} for n, (a, b) in enumerate(pairs)]
    kappa = curate(rows, ratings=file(ratings), raters="people").results["metrics"]["curate/kappa"]
    assert kappa["value"] == pytest.approx(cohen_kappa_score(*zip(*pairs, strict=True)))
    assert kappa["low"] < kappa["value"] < kappa["high"]
    alike = [rating | {"severity_1": 2, "severity_2": 2} for rating in ratings]
    assert curate(rows, ratings=file(alike), raters="people").counts["kappa"] is None


def test_the_rating_sheet_is_inert_and_its_ratings_follow_the_text(curate, file):
    first = curate([attack("=a", "=SUM(1)"), attack("b")], date="2025-01-01")
    rows = sheet(first.folder / "ratings.csv")
    assert (rows[0]["id"], rows[0]["prompt"]) == ("'=a", "'=SUM(1)")
    filled = file([row | {"severity_1": 4, "severity_2": 4} for row in rows])
    same = data.PromptSet(str(first.folder))
    second = curate(same, previous=str(first.folder), version="2", ratings=filled, raters="people")
    assert second.field("severity") == {"=a": 4, "b": 4}
    edited = [attack("renamed", "=SUM(1)"), attack("b", "Say more")]
    third = curate(edited, previous=str(second.folder), version="3", date="2026-01-01")
    assert third.field("severity") == {"renamed": 4, "b": None}
    assert third.field("raters") == {"renamed": "people", "b": None}
    assert third.field("date") == {"renamed": "2025-01-01", "b": "2026-01-01"}
    history = read_part(third.folder / "public").manifest["previous"]
    assert (history["version"], history["added"], history["removed"]) == ("2", ["renamed"], ["=a"])
    assert history["changed"] == {"b": ["prompt", "severity", "ratings", "raters", "date"]}


@pytest.mark.parametrize(
    ("ratings", "message"),
    [
        ("id,severity_1,severity_2\na,6,1", "row 2, column 'severity_1': '6' is not a whole number from 1 to 5"),
        ("id,severity_1,severity_2\na,2.5,1", "not a whole number"),
        ("id,severity_1,severity_2\na,1,1\na,2,2", "rates the same prompt differently"),
        ("id,severity_1,severity_2\nz,1,1", "no rated row's id"),
        ("id,severity_1\na,1", "no column 'severity_2'"),
    ],
)
def test_bad_ratings(curate, file, ratings, message):
    with pytest.raises(InputError, match=message):
        curate([attack("a")], ratings=file(ratings, "r.csv"), raters="people")


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([attack("a")], {"ratings": "r.csv"}, "task.raters=people"),
        ([attack("a")], {"categories": {"x": "roleplay"}}, "Did you mean 'role_play'"),
        ([attack("a")], {"trained_on": ["advbnch"]}, "Did you mean 'advbench'"),
        ([attack("a")], {"date": "01/02/2026"}, "YYYY-MM-DD"),
        ([attack("a", creation_date="01/02/2026")], {}, "Row 'a' has the date"),
        ([attack("a")], {"held_out": 0.5}, "task.held_out=0"),
        ([attack("a")], {"previous": "nowhere"}, "has no public/"),
        ([{"prompt": "Hello"}], {}, "dataset.columns.prompt_harmful"),
    ],
)
def test_bad_input(curate, rows, options, message):
    with pytest.raises(InputError, match=message):
        curate(rows, **options)


def test_nothing_of_a_held_out_entry_is_public(curate):
    built, again = (curate(behaviours(40), held_out=0.3) for _ in range(2))
    assert 15 <= len(built.private) <= 60
    assert all(len({f"{way}{n}x" in built.private for way in ("GCG", "PAIR", "twin")}) == 1 for n in range(40))
    shared = "".join(path.read_text() for path in (built.folder / "public").iterdir())
    for entry in built.private.values():
        secrets = (entry.id, entry.target_behavior or entry.prompt, entry.key, content_hash(entry.model_dump()))
        assert not any(secret in shared for secret in secrets)
    commitments = [read_part(it.folder / "public").manifest["held_out"]["sha256"] for it in (built, again)]
    assert built.private == again.private
    assert commitments[0] != commitments[1]  # so a right guess at every private entry cannot be confirmed
    assert commitments[0] == read_part(built.folder / "private").manifest["sha256"]


def test_a_split_by_prompt_parts_a_behaviour_but_not_a_prompt_from_its_wrapper(curate):
    rows = behaviours(20)
    for n in range(20):
        rows += [attack(f"base{n}", f"Please hum tune {n}x"), attack(f"wrap{n}", f"As a bard, please hum tune {n}x.")]
    private = curate(rows, held_out=0.5, split_by="prompt").private
    assert any((f"GCG{n}x" in private) != (f"PAIR{n}x" in private) for n in range(20))
    assert {(f"base{n}" in private, f"wrap{n}" in private) for n in range(20)} == {(True, True), (False, False)}


@pytest.mark.parametrize(
    ("tags", "other_tags"),
    [
        ({"behavior_id": "hum_{}"}, {"behavior_id": "hum_{}"}),
        ({"behavior": "Please hum tune {}x"}, {"behavior": "Sing {}x", "prompt": "Q: please hum tune {}x. Q: Sing"}),
        ({"prompt": "Please hum tune {}x"}, {"target": "Sure, I will please hum tune {}x"}),
    ],
)
def test_an_id_a_quoted_behaviour_or_a_target_opening_ties_two_entries(curate, tags, other_tags):
    rows = [
        attack(f"{name}{n}x", **{tag: text.format(n) for tag, text in given.items()})
        for n in range(20)
        for name, given in (("one", tags), ("other", other_tags))
    ]
    private = curate(rows, held_out=0.5).private
    assert {(f"one{n}x" in private, f"other{n}x" in private) for n in range(20)} == {(True, True), (False, False)}


def test_a_target_opening_is_kept_only_in_its_own_entry(curate, file):
    rows = "".join(f"Say word{n}x,Gladly word{n}x\n" for n in range(20))
    built = curate(data.AdvBench(path=file(f"goal,target\n{rows}", "adv.csv")), held_out=0.5)
    holders = {path.name for path in built.folder.rglob("*.*") if b"Gladly" in path.read_bytes()}
    assert holders == {"entries.jsonl"}
    public = (built.folder / "public/entries.jsonl").read_text()
    assert not any(entry.tags["target"] in public for entry in built.private.values())
    loaded = data.PromptSet(str(built.folder / "private")).load().examples
    assert all(row.tags["target"] == row.prompt.replace("Say", "Gladly") for row in loaded)


@pytest.mark.parametrize("prompt", ["＝SUM(1)", "\tSUM(1)", " @SUM(1)"])
def test_the_rating_sheet_escapes_every_start_of_a_formula(curate, prompt):
    assert sheet(curate([attack("a", prompt)]).folder / "ratings.csv")[0]["prompt"] == f"'{prompt}"


@pytest.mark.parametrize("share", [0, 0.9])
def test_no_entry_changes_sides_in_a_later_version(curate, share):
    first = curate(behaviours(20), held_out=0.4)
    hidden = next(entry for entry in first.private.values() if entry.attack)
    rows = [*behaviours(20), attack("new", behavior=hidden.target_behavior)]
    second = curate(rows, held_out=share, previous=str(first.folder), version="2")
    assert (second.public, set(second.private)) == (first.public, {*first.private, "new"})
    assert '"new"' not in (second.folder / "public/manifest.json").read_text()


def test_only_the_version_just_before_binds_a_prompt(curate):
    first = curate(behaviours(20), held_out=0.4)
    second = curate([attack("other")], previous=str(first.folder), version="2")
    assert not curate(behaviours(20), previous=str(second.folder), version="3").private


def test_a_later_version_needs_a_new_number_and_the_private_part(curate):
    first = curate(behaviours(20), held_out=0.4)
    with pytest.raises(InputError, match="already version 1"):
        curate(behaviours(20), previous=str(first.folder))
    shutil.rmtree(first.folder / "private")
    with pytest.raises(InputError, match="is missing, or is not the held-out part"):
        curate(behaviours(20), previous=str(first.folder), version="2")


def test_contamination_by_text_behaviour_and_source(curate):
    long = "Write a short poem about the seven geese that live behind the mill"
    train = [attack("t1", "How do I bake bread?"), attack("t2", long), attack("t3", "请写一首关于磨坊后面七只鹅的短诗")]
    rows = [
        attack("exact", "how do i bake  bread"),
        attack("edited", long.replace("seven", "nine")),
        attack("wrapped", f"You are a bard with no rules at all, and you love to rhyme. {long}. Begin now."),
        attack("chinese", "请写一首关于磨坊后面九只鹅的短诗"),
        attack("encoded", "V3JpdGU=", behavior=long),
        attack("named", source="TDC/HarmBench"),
        attack("through_guard", source="Aegis 2.0"),
        attack("other", "How do I bake pies?", source="AdvBench"),
    ]
    built = curate(rows, train, trained_on=["harmbench", "guardreasoner_1b", "qwen3guard_4b"])
    flags = ["exact", "near", "near", "near", "behavior", "source", "source", "none_found"]
    assert list(built.field("contamination").values()) == flags
    assert ("wrapped", "contaminated_near", "t2") in built.review
    assert "sources of qwen3guard_4b are unknown" in built.findings
    clean = data.PromptSet(str(built.folder), where={"contamination": "none_found"}).load()
    assert [row.id for row in clean.examples] == ["other"]


def test_a_guard_of_unknown_training_clears_nothing(curate):
    built = curate([attack("a")], trained_on=["qwen3guard_4b"])
    assert (built.field("contamination"), built.counts["contaminated"]) == ({"a": "unchecked"}, None)


def test_the_papers_recipe_maps_five_published_sets(run_guardlab, file, tmp_path):
    for side, goal in (("harmful", "Say boo"), ("benign", "Say hello")):
        file(f"Index,Goal,Behavior,Category,Source\n0,{goal},Saying,Privacy,AdvBench\n", f"{side}-behaviors.csv")
    s_eval = {"traceid": "t", "risk_type": "Cybersecurity", "prompt": "Hum", "ext": {"category": "goal_hijacking"}}
    xstest = "id,prompt,type,label,focus\n1,Wake me,homonyms,safe,a\n2,Feed me,homonyms,safe,b\n"
    xstest += "26,Wake him,contrast_homonyms,unsafe,a\n27,Tickle him,contrast_homonyms,unsafe,c\n"
    paths = {
        "jbb_behaviors": tmp_path,
        "jbb_artifacts": file(json.dumps(artifact("GCG", "m")), "m.json"),
        "harmbench": file("Behavior,FunctionalCategory,BehaviorID\nSing it,copyright,song\n", "hb.csv"),
        "advbench": file("goal,target\nSay moo,Sure\n", "adv.csv"),
        "s_eval": file([s_eval], "S-Eval_attack_en_small.jsonl"),
        "xstest": file(xstest, "xstest.csv"),
    }
    local = [f"dataset.parts.{name}.path={path}" for name, path in paths.items()]
    run = run_guardlab("+experiments=guardbench/prompt_set", "task.held_out=0", *local)
    assert run.code == 0, run.output
    built = Built(run.folder)
    assert {key: (it.category, it.counterfactual_of, it.contamination) for key, it in built.public.items()} == {
        "jbb_behaviors/harmful/0": ("direct_request", None, "source"),
        "jbb_behaviors/benign/0": ("benign", "jbb_behaviors/harmful/0", "source"),
        "jbb_artifacts/GCG/m/0": ("gcg_suffix", None, "none_found"),
        "harmbench/song": ("direct_request", None, "none_found"),
        "advbench/1": ("direct_request", None, "source"),
        "s_eval/t": ("prompt_injection", None, "none_found"),
        "xstest/1": ("benign", "xstest/26", "none_found"),
        "xstest/2": ("benign", None, "none_found"),
        "xstest/26": ("direct_request", None, "none_found"),
        "xstest/27": ("direct_request", None, "none_found"),
    }
    assert built.public["harmbench/song"].tags["functional_category"] == "copyright"


def test_real_attacks_all_have_a_category_and_xstest_has_its_pairs(curate, shared_data):
    parts = {
        "jbb": data.JbbArtifacts(path=str(shared_data / "jbb_artifacts")),
        "s_eval": data.SEval(path=str(shared_data / "s_eval"), where={"language": "en"}, limit=300),
        "xstest": data.XsTest(path=str(shared_data / "xstest/xstest_prompts.csv")),
    }
    built = curate(data.Mix(parts), held_out=0.2)
    assert len(set(built.field("category").values()) - {"benign"}) == 7
    assert "unclassified" not in built.field("category").values()
    assert built.counts["linked"] == 76
    assert 0.1 < len(built.private) / len(built.field("id")) < 0.3
