"""Recognises links that were sent to one person, such as those that reset a password."""

import re
from collections.abc import Iterator

from topiclib.ingest.rules.token_shapes import Expected, could_be_model_number, is_token

MASKED_CODE = ":code"

_ACCOUNT = (
    r"accounts?|users?|members?|auth|login|passwords?|e?mail|newsletters?|subscriptions?|signup|registration"
)
_BY_MAIL = r"unsubscribe|unsub|opt-?out|magic[-_]?link"  # only a link in a mail leads to these
_INVITE = r"invite|invitation"
_ACTION = rf"reset|recover|verify|verification|confirm|confirmation|activate|activation|{_INVITE}|{_BY_MAIL}"
_HELP = (
    r"support|help(?:-?cent(?:er|re))?|hc|docs?|documentation|manuals?|guides?|how-?tos?|tutorials?|faqs?|kb"
    r"|knowledge-?base|troubleshoot(?:ing)?|reference|wiki|blog|articles?|products?|devices?|drivers?"
    r"|hilfe|anleitung(?:en)?|aide|assistance|ayuda|soporte|ajuda|suporte|aiuto|supporto|assistenza|pomoc"
    r"|produkte?|produits?|productos?|produtos?|prodotti"
)

_ACTION_SEGMENT = re.compile(
    rf"(?i)(?:(?:{_ACCOUNT}|accept)[-_]?)?(?:{_ACTION})(?P<plural>s)?"
    rf"(?:[-_]?(?:{_ACCOUNT}|confirm|link))?(?:\.[a-z]{{3,4}})?"
)
_ANY_ACTION = re.compile(rf"(?i){_ACTION}")
_ACCOUNT_ACTION = re.compile(rf"(?i){_ACCOUNT}|{_BY_MAIL}")
_ACCOUNT_SEGMENT = re.compile(rf"(?i){_ACCOUNT}")
_INVITATION = re.compile(rf"(?i){_INVITE}")
_HELP_SEGMENT = re.compile(rf"(?i){_HELP}")
_NO_SUBJECT = re.compile(rf"(?i){_ACCOUNT}|api|v\d|[a-z]{{2}}(?:[-_][a-z]{{2}})?|index\.php|")
_TRACKING_PARAMETER = re.compile(r"(?i)utm_.*|.*clid|[gw]braid|mc_\w+|_\w*|srsltid")


def is_one_time_link(page: str, query: str = "") -> bool:
    """Whether a segment of the path names such an action, and is not just the subject of an article.

    It must have a token beside it, or else end a path that is about nothing but accounts. So /docs/git/reset
    and /activate are pages, while /account/reset and /activate?key=0a1b2c3d are not. `page` is the name that
    would be stored, and `query` is the request's whole query.
    """
    path, _, kept_query = page.partition("?")
    for before, action, after in _actions(path):
        expected = _expected(before, action[0])
        tokens = _adjacent_tokens(before, after, expected)
        if expected is Expected.SUBJECT:
            tokens = [token for token in tokens if not could_be_model_number(token)]  # those are masked
        if tokens or _has_token(kept_query, expected):
            return True
        if not after and all(map(_NO_SUBJECT.fullmatch, before)):
            is_account_step = _is_about_accounts(before, action[0]) and not action["plural"]
            if is_account_step or _has_token(query, expected):
                return True
    return False


def without_codes(page: str) -> str:
    """Masks what could be either a product or a token, as in /support/reset/RTX4090."""
    path, mark, kept_query = page.partition("?")
    codes = set[str]()
    for before, action, after in _actions(path):
        codes.update(_adjacent_tokens(before, after, _expected(before, action[0])))
    if not codes:
        return page
    masked = (MASKED_CODE if piece in codes else piece for piece in re.split("([/#])", path))
    return "".join(masked) + mark + kept_query


def _actions(path: str) -> Iterator[tuple[list[str], re.Match[str], list[str]]]:
    """Yields each segment that names an action, as (segments before it, its match, segments after it)."""
    if "/" not in path or not _ANY_ACTION.search(path):
        return
    segments = re.split("[/#]", re.sub(r"^https?://", "", path).rstrip("/"))[1:]
    for position, segment in enumerate(segments):
        if action := _ACTION_SEGMENT.fullmatch(segment):
            yield segments[:position], action, segments[position + 1 :]


def _is_about_accounts(before: list[str], action: str) -> bool:
    return bool(_ACCOUNT_ACTION.search(action)) or any(map(_ACCOUNT_SEGMENT.fullmatch, before))


def _expected(before: list[str], action: str) -> Expected:
    """Whether the path suggests that a code near the action is a token, an article's subject, or either."""
    if _is_about_accounts(before, action) or _INVITATION.search(action):
        return Expected.EITHER if _is_help(before) else Expected.TOKEN
    return Expected.SUBJECT if _is_help(before) else Expected.EITHER


def _is_help(before: list[str]) -> bool:
    return any(map(_HELP_SEGMENT.fullmatch, before))


def _adjacent_tokens(before: list[str], after: list[str], expected: Expected) -> list[str]:
    tokens = [segment for segment in after if is_token(segment, expected)]
    return [before[-1], *tokens] if _ends_with_token(before) else tokens


def _ends_with_token(before: list[str]) -> bool:
    """Whether the action follows a token, as in /u/TOKEN/unsubscribe. A number in a manual is an article."""
    if not before or re.fullmatch("[a-z]{1,15}", before[-1]):  # a section, as in /postgresql/reset
        return False
    if _is_help(before):
        return not before[-1].isdigit() and is_token(before[-1], Expected.SUBJECT)
    return is_token(before[-1], Expected.EITHER)


def _has_token(query: str, expected: Expected) -> bool:
    """Whether a query holds a token, as a value or as a bare name. Tracking parameters do not count."""
    pairs = (pair.partition("=") for pair in re.split("[&#]", query))
    values = (value or name for name, _, value in pairs if not _TRACKING_PARAMETER.fullmatch(name))
    return any(is_token(value, expected) for value in values)
