"""Reports as aligned text."""

from typing import Any

Report = dict[str, Any]


def show(value: object) -> str:
    if isinstance(value, list):
        return " x ".join(map(show, value))
    if isinstance(value, dict):
        known = {key: each for key, each in value.items() if each is not None}
        return ", ".join(f"{key.replace('_', ' ')} {show(each)}" for key, each in known.items())
    if isinstance(value, int) and value >= 100_000:
        return f"{value:,}"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def print_report(report: Report) -> None:
    facts = [[k.replace("_", " "), show(v)] for k, v in report.items() if not isinstance(v, list)]
    _print_table(facts + [["note", note] for note in report.get("notes", [])])
    tables = {
        k: v for k, v in report.items() if isinstance(v, list) and v and isinstance(v[0], dict)
    }
    for title, rows in tables.items():
        columns = list(dict.fromkeys(column for row in rows for column in row))
        cells = [[show(row.get(column, "")) for column in columns] for row in rows]
        print(end="\n" if facts else "")
        if len(tables) > 1:
            print(f"{title.replace('_', ' ')}:")
        _print_table([[column.replace("_", " ") for column in columns], *cells])
