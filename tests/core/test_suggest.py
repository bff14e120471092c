from guardlab.core.errors import suggest

METRICS = [
    f"{part}/{name}" for part in ("prompt", "response") for name in ("recall", "fpr", *map(str, range(100, 130)))
]


def test_of_a_long_list_only_the_nearest_are_named():
    said = suggest("response/recal", METRICS)
    assert said.startswith("Did you mean 'response/recall'?")
    assert said.count("/") <= 4


def test_a_name_without_its_part_finds_each_part():
    assert suggest("fpr", METRICS) == "Did you mean 'prompt/fpr'? Also near: response/fpr."


def test_with_nothing_near_the_list_is_cut_and_counted():
    assert suggest("zzz", METRICS, "See the rest.").endswith("prompt/109 and 52 more. See the rest.")
