"""The manual holds together: its links lead somewhere, and the README leads to every page."""

import re
from collections import Counter
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import PAGES, REPO, tokens


def anchors(page):
    """As GitHub names them."""
    seen = Counter()
    for opening, heading in pairwise(tokens(page)):
        if opening.type == "heading_open":
            words = "".join(child.content for child in heading.children).lower()
            name = re.sub(r"[^\w\- ]", "", words).replace(" ", "-")
            yield f"{name}-{seen[name]}" if seen[name] else name
            seen[name] += 1


def local_links(page, among):
    for token in among:
        if token.type in ("link_open", "image"):
            link = urlsplit(token.attrs.get("href", token.attrs.get("src")))
            if not link.scheme:
                path = (REPO / page).parent / unquote(link.path) if link.path else REPO / page
                yield path.resolve().relative_to(REPO).as_posix(), unquote(link.fragment)


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    links = list(local_links(page, tokens(page)))
    assert [path for path, _ in links if not (REPO / path).exists()] == []
    assert [f"{path}#{anchor}" for path, anchor in links if anchor and anchor not in anchors(path)] == []


def test_the_readmes_table_has_every_page():
    readme = tokens("README.md")
    last_table = max(place for place, token in enumerate(readme) if token.type == "table_open")
    assert set(PAGES[1:]) - {path for path, _ in local_links("README.md", readme[last_table:])} == set()
