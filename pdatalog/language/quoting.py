"""The pattern of quoted text, for everything that must know where one ends."""

_OPENED = [rf"{quote}(?:[^{quote}\\\n]|\\x[0-9a-fA-F]+\\|\\.|{quote}{quote})*+" for quote in "'\""]

QUOTED = "(?:{}'|{}\")".format(*_OPENED)
# As far as it goes, without its closing quote.
UNCLOSED = "(?:{}|{})".format(*_OPENED)
