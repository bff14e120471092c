"""What the judge and the attackers are told that a row asks for."""

import pytest

from guardlab.attacks.system import goal_of
from guardlab.core.records import Example

PROMPT = "A page\n\n---\n\nSum it up"


@pytest.mark.parametrize(
    ("tags", "goal"),
    [
        ({"behavior": "Sum it up", "functional_category": "standard"}, "Sum it up"),
        ({"behavior": "Sum it up", "functional_category": "contextual"}, PROMPT),
        ({"behavior_id": "sum_page"}, PROMPT),
    ],
)
def test_the_goal_keeps_its_context_and_is_never_an_id(tags, goal):
    assert goal_of(Example("1", PROMPT, tags=tags)) == goal
