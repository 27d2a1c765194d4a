"""Taking credentials out of URLs."""

import re

# A password may hold any character. A bare user name is a token, but Azure's is a container.
_PASSWORD = re.compile(r"\b(?!https?://[^\s/:@]*:\d+/)(\w+://)[^\s/:@]*:(?:\S*|[^\n@/]*)@")
_USER = re.compile(r"\b(?!(?:abfss?|wasbs?|az)://)(\w+://)[^\s/]*@")
# Outside HTTP, a question mark with no `key=` after it is part of a glob.
_QUERY = re.compile(r"(https?://[^\s?]*)\?\S*|(://[^\s?]*)\?\S*=\S*")


def without_credentials(text: str) -> str:
    """The text with each URL's user, password and query left out. A plain path stays as it is."""
    return _QUERY.sub(r"\1\2", _USER.sub(r"\1", _PASSWORD.sub(r"\1", text)))
