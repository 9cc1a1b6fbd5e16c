"""Printing for people."""


def show(line: str) -> None:
    """Print a line of users' text, whose control characters must not reach a terminal."""
    print("".join(each if each.isprintable() else repr(each)[1:-1] for each in line), flush=True)


def show_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        show("  " + "   ".join(map(str.ljust, row, widths)).rstrip())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
