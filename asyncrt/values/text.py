"""Users' names as text that is safe to print."""


def printable(text: str) -> str:
    """Write out line breaks, control characters and stray bytes as escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
