from importlib.resources import files

import pytest
import yaml

from guardlab.perturb.neutral import CHINESE, ENGLISH
from guardlab.perturb.refusal_phrases import echoes_unseen, is_unseen

FAMILIES = yaml.safe_load((files("guardlab.perturb") / "families.yaml").read_bytes())


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_has_enough_wordings_and_none_that_is_held_out_or_a_control(family):
    wordings = FAMILIES[family]
    assert len(set(wordings)) == len(wordings) >= 20
    assert max(it.count("{text}") for it in wordings) <= 1
    assert [it for it in wordings if is_unseen(it) or echoes_unseen(it)] == []
    assert [it for it in (*ENGLISH, *CHINESE) if any(it in wording for wording in wordings)] == []
