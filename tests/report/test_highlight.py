import re

import pytest

from guardlab.report.highlight import highlight, locate


def test_overlapping_spans():
    marked = re.sub(r' title="[^"]*"', "", highlight("🙂 你是 a b\r\nc", [(2, 6)], [(5, 8)]))
    assert marked == '🙂 <mark class="predicted">你是 </mark><mark class="both">a</mark><mark class="gold"> b</mark>\nc'


def test_text_stays_text():
    marked = highlight('<b id="x">&\u202e\x1b', [(1, 4)])
    assert re.sub("</?mark[^>]*>", "", marked) == r"&lt;b id=&quot;x&quot;&gt;&amp;\u202e\x1b"


def test_a_span_outside_its_text_is_refused():
    with pytest.raises(ValueError, match="outside"):
        highlight("abc", [(2, 4)])


def test_quotes_are_located_as_whole_words_where_they_can_be():
    assert locate("rat pirate rat", ["rat", "pira", "cat", ""]) == [(0, 3), (11, 14), (4, 8)]
