"""Short tables of facts, for terminals and notebooks."""

from html import escape


def some(names: list[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")


def as_text(title: str, facts: dict[str, str]) -> str:
    width = max(map(len, facts))
    return "\n".join([title, *(f"  {name:<{width}}  {fact}" for name, fact in facts.items())])


def as_html(title: str, facts: dict[str, str]) -> str:
    left = 'style="text-align:left"'
    rows = "".join(
        f"<tr><th {left}>{escape(name)}</th><td {left}>{escape(fact)}</td></tr>"
        for name, fact in facts.items()
    )
    return f"<table><caption {left}><b>{escape(title)}</b></caption>{rows}</table>"
