"""Small pieces of HTML, in which users' words stay text."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape


def html_table(rows: Sequence[Sequence[str]], words: int = 1) -> str:
    """The first row is the heading. The first `words` columns are set to the left, and the rest to the right."""

    def row(cells: Sequence[str], tag: str) -> str:
        sides = ("left" if j < words else "right" for j in range(len(cells)))
        return "".join(f'<{tag} style="text-align:{s}">{escape(c)}</{tag}>' for c, s in zip(cells, sides, strict=True))

    body = "".join(f"<tr>{row(cells, 'td')}</tr>" for cells in rows[1:])
    return f"<table><thead><tr>{row(rows[0], 'th')}</tr></thead><tbody>{body}</tbody></table>"


def in_notebook(html: str) -> str:
    """The classes keep a notebook from reading a $ in a name as mathematics."""
    return f'<div class="deviance tex2jax_ignore mathjax_ignore">{html}</div>'
