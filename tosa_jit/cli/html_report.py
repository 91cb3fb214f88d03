"""The page of `tosa-jit test --report`. It has no script and loads nothing.

It is built as a tree of elements, so that names and a backend's words can only ever be text.
"""

from collections import Counter
from collections.abc import Callable
from xml.etree.ElementTree import Element, SubElement, tostring

from tosa_jit.cli import printable
from tosa_jit.cli.wording import counted
from tosa_jit.conformance.suite.bench import Result
from tosa_jit.conformance.suite.tally import Group, Status, Tally
from tosa_jit.dtypes import DType

START = b"<!DOCTYPE html>\n<!-- A report of tosa-jit test -->\n"
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_WORST_FIRST = (Status.FAILED, Status.KNOWN, Status.UNEXPECTED, Status.PASSED, Status.UNSUPPORTED)
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem;
       color: #1c2128; background: white; overflow-wrap: anywhere }
h2 { margin-top: 2rem; border-bottom: 1px solid #d0d7de }
h3 { font-size: 1rem; margin: 0 0 .5rem }
code, pre { font: 13px/1.45 ui-monospace, monospace; white-space: pre-wrap; margin: 0 }
.totals { display: flex; flex-wrap: wrap; gap: .5rem; padding: 0; list-style: none }
.totals li { padding: .4rem .9rem; border-radius: 4px; font-size: 1.1rem }
section { margin: 1rem 0; padding: .7rem 1rem; border: 1px solid #d0d7de; border-left: 5px solid #b3261e }
section.known { border-left-color: #c99700 }
dl { display: grid; grid-template-columns: 7rem minmax(0, 1fr); gap: .25rem 1rem; margin: 0; align-items: baseline }
dt { color: #57606a }
dd { margin: 0 }
.command { user-select: all; background: #f3f5f7; padding: .2rem .4rem }
.grid { overflow-x: auto }
table { border-collapse: collapse; font-size: 13px; white-space: nowrap }
th, td { border: 1px solid #d0d7de; padding: .15rem .6rem; text-align: center }
th:first-child { text-align: left }
.passed { background: #d7f0dc }
.failed { background: #b3261e; color: white; font-weight: bold }
.known_failures { background: #fbe9a9 }
.unexpected_passes { background: #d3e5fd }
.unsupported { background: #eceff2; color: #57606a }
"""


def page(tally: Tally, facts: dict[str, str], repeat: Callable[[Result], str]) -> bytes:
    """`facts` describe the run, and `repeat` gives the command that runs one test again."""
    html = Element("html", lang="en")
    head, body = SubElement(html, "head"), SubElement(html, "body")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY})
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add(head, "title", f"tosa-jit test: {tally}")
    _add(head, "style", _STYLE)
    _add(body, "h1", "TOSA test report")
    described = SubElement(body, "dl")
    for term, text in facts.items():
        _define(described, term, text, "code")
    totals = _add(body, "ul", style="totals")
    for status in Status:
        if tally.counts[status] or status is Status.PASSED:
            _add(totals, "li", status.counted(tally.counts[status]), status.value)
    for heading, known in (("Failures", False), ("Known failures", True)):
        if groups := tally.groups(known=known):
            _add(body, "h2", f"{heading}, by cause")
            body.extend(_section(group, repeat(group.example)) for group in groups)
    if tally.unexpected or tally.idle_entries():
        _add(body, "h2", "Unexpected passes")
        body.append(_unexpected(tally))
    _add(body, "h2", "Coverage")
    _add(body, "p", "Tests passed of those run, by operator and type of the first operand. A dash means unsupported.")
    _add(body, "div", style="grid").append(_grid(tally))
    return START + tostring(html, encoding="unicode", method="html").encode()


def _add(parent: Element, tag: str, text: str = "", style: str = "") -> Element:
    element = SubElement(parent, tag, {"class": style} if style else {})
    element.text = printable(text)
    return element


def _define(definitions: Element, term: str, text: str, tag: str = "span", style: str = "") -> None:
    _add(definitions, "dt", term)
    _add(SubElement(definitions, "dd"), tag, text, style)


def _section(group: Group, command: str) -> Element:
    section = Element("section", {"class": "known"} if group.entry else {})
    _add(section, "h3", f"{counted(group.count, 'test')}: {group.title}")
    details = SubElement(section, "dl")
    if group.operators:
        _define(details, "Operators", ", ".join(sorted(group.operators)))
        _define(details, "Types", ", ".join(str(dtype) for dtype in DType if dtype in group.types))
    _define(details, "Smallest", group.example.name, "code")
    _define(details, "Its failure", str(group.example.problem), "pre")
    if group.example.kept and not group.entry:
        _define(details, "Kept in", str(group.example.kept), "code")
    _define(details, "To repeat", command, "pre", "command")
    return section


def _unexpected(tally: Tally) -> Element:
    entries = Element("ul")
    counts = {entry: counted(count, "test") for entry, count in tally.unexpected.items()}
    for entry, passing in (counts | dict.fromkeys(tally.idle_entries(), "All tests")).items():
        _add(entries, "li", f"{passing} of {entry.place}, which says: {entry.reason}")
    return entries


def _grid(tally: Tally) -> Element:
    table, tested = Element("table"), {dtype for _, dtype in tally.grid}
    dtypes = [dtype for dtype in (*DType, None) if dtype in tested]
    header = SubElement(table, "tr")
    for text in ("Operator", *(str(dtype or "negative") for dtype in dtypes)):
        _add(header, "th", text)
    for operator in sorted({operator for operator, _ in tally.grid}):
        row = SubElement(table, "tr")
        _add(row, "th", operator)
        for dtype in dtypes:
            _cell(row, tally.grid.get((operator, dtype)))
    return table


def _cell(row: Element, counts: Counter[Status] | None) -> None:
    if not counts:
        _add(row, "td")
        return
    ran, passed = counts.total() - counts[Status.UNSUPPORTED], counts[Status.PASSED] + counts[Status.UNEXPECTED]
    worst = next(status for status in _WORST_FIRST if counts[status])
    cell = _add(row, "td", f"{passed}/{ran}" if ran else "\N{EN DASH}", worst.value)
    cell.set("title", ", ".join(status.counted(counts[status]) for status in Status if counts[status]))
