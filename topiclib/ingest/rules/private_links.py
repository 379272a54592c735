"""Recognises links that were sent to one person, such as those that reset a password."""

import re

_ACCOUNT = (
    r"accounts?|users?|members?|auth|login|passwords?|e?mail|newsletters?|subscriptions?|signup|registration"
)
_ACTION = (
    r"reset|recover|unsubscribe|unsub|opt-?out|verify|verification|confirm|confirmation|activate|activation"
    r"|invite|invitation|magic[-_]?link"
)
_ACTION_SEGMENT = re.compile(
    rf"(?i)(?:(?:{_ACCOUNT}|accept)[-_]?)?(?:{_ACTION})(?:[-_]?(?:{_ACCOUNT}|confirm|link))?(?:\.[a-z]{{3,4}})?"
)
_BEFORE_ACTION = re.compile(rf"(?i){_ACCOUNT}|api|v\d|[a-z]{{2}}(?:[-_][a-z]{{2}})?|index\.php|")
_WORD = r"(?:[^\W\dA-Z_]|[A-Z](?=[a-z]))(?:[^\W\dA-Z_]{0,14}+\d?)|\d{1,4}"
_WORDS = re.compile(rf"(?:{_WORD})(?:[-_. ](?:{_WORD}))*+")
_SHORTEST_TOKEN = 6


def is_one_time_link(page: str) -> bool:
    """Whether a segment of the path names such an action, and is not just the subject of an article.

    It must have a token beside it, or else end a path that is about nothing but accounts. So /docs/git/reset
    is a page, and /account/reset, whose token is in the query, is not.
    """
    if "/" not in page:
        return False
    segments = re.sub(r"^https?://", "", page).partition("?")[0].rstrip("/").split("/")[1:]
    for place, segment in enumerate(segments):
        if _ACTION_SEGMENT.fullmatch(segment):
            before, after = segments[:place], segments[place + 1 :]
            subject = [one for one in before if not _BEFORE_ACTION.fullmatch(one)]
            if any(map(_is_token, after)) or (not after and (not subject or _is_token(before[-1]))):
                return True
    return False


def _is_token(segment: str) -> bool:
    return len(segment) >= _SHORTEST_TOKEN and not _WORDS.fullmatch(segment)
