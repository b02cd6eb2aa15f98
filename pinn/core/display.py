"""What a notebook shows of domains, problems, solutions and progress. All text is escaped here."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

from .errors import brief

MOST_LINES, LONGEST_LINE = 24, 2000  # in one row of a summary
GOOD, BAD, NEUTRAL = "#2e9e5b", "#d9822b", "#8a93a0"  # legible on light and on dark pages
CELL = "text-align:left;vertical-align:top;padding:0.15em 1.2em 0.15em 0;border:none"


def summary(title: str, rows: Mapping[str, Sequence[str]], colour: str = NEUTRAL) -> str:
    """A table of the rows that have any lines."""
    body = "".join(
        f'<tr style="background:none"><th style="{CELL};font-weight:normal;opacity:0.7;'
        f'white-space:nowrap">{_text(heading)}</th><td style="{CELL}">{_lines(lines)}</td></tr>'
        for heading, lines in rows.items()
        if lines
    )
    # The classes keep MathJax from reading dollar signs in a name as TeX.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" '
        f'style="border-left:4px solid {colour};padding-left:0.8em"><b>{_text(title)}</b>'
        f'<table style="margin:0.3em 0;table-layout:auto;width:auto">{body}</table></div>'
    )


def domain_html(domain: Any) -> str:
    return summary("Domain", _domain_rows(domain))


def problem_html(problem: Any) -> str:
    names, count = list(problem.terms), len(problem.equations)
    rows = _domain_rows(problem.domain) | {
        "fields": [", ".join(problem.outputs)],
        "equations": names[:count],
        "conditions": names[count:],
        "data": problem.data_summaries(),
        "parameters": [f"{name} = {brief(v)}" for name, v in problem.parameters.items()],
    }
    return summary("Problem", rows)


def progress_html(percent: int, text: str) -> str:
    bar = f'<progress value="{percent}" max="100" style="vertical-align:middle"></progress>'
    return f"<div>{bar} <span>{percent}% {_text(text)}</span></div>"


def _domain_rows(domain: Any) -> dict[str, list[str]]:
    parts = ", ".join(domain.parts)
    return {"domain": repr(domain).splitlines(), "boundary": [parts] if parts else []}


def _lines(lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - MOST_LINES} more"] * (len(lines) > MOST_LINES)
    return "<br>".join(map(_text, [*lines[:MOST_LINES], *more]))


def _text(text: str) -> str:
    return html.escape(text[:LONGEST_LINE] + "..." * (len(text) > LONGEST_LINE))
