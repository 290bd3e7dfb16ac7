"""Text that is safe to show."""


def printable(text: str) -> str:
    """Control characters as escapes, so that a name from a model cannot act on a terminal or end a line."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
