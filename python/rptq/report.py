"""Reports as aligned text."""

from typing import Any

Report = dict[str, Any]


def _show(value: object) -> str:
    if isinstance(value, list):
        return " x ".join(map(_show, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def print_report(report: Report) -> None:
    facts = [[k.replace("_", " "), _show(v)] for k, v in report.items() if not isinstance(v, list)]
    _print_table(facts + [["note", note] for note in report.get("notes", [])])
    if matrices := report.get("matrices"):
        columns = ["name", "shape", "clusters", "bits", "true_bits"]
        heading = [column.replace("_", " ") for column in columns]
        print()
        _print_table([heading, *([_show(row[column]) for column in columns] for row in matrices)])
