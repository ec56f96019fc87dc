"""A fit as HTML, with the layout of its text summary. Users' text is escaped."""

from html import escape

from glmserve.schemas.fit import FitReply
from glmserve.schemas.summary import Rows, sections


def fit_view(reply: FitReply) -> str:
    blocks = [
        f"<p>{'<br>'.join(map(escape, section.splitlines()))}</p>"
        if isinstance(section, str)
        else _table(section)
        for section in sections(reply)
    ]
    # Notebooks would typeset whatever lies between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'


def _table(rows: Rows) -> str:
    def line(tag: str, cells: list[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    header, *body = rows
    lines = "".join(line("td", row) for row in body)
    return f"<table><thead>{line('th', header)}</thead><tbody>{lines}</tbody></table>"
