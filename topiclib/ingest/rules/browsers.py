"""What an agent and a page say of the assets that a reader would load."""

import re

# Every other browser names Chrome or Safari too, so those come last.
_FAMILIES = (
    "Edge?",
    "OPR",
    "Opera",
    "SamsungBrowser",
    "Firefox",
    "FxiOS",
    "CriOS",
    "Chrome",
    "MSIE",
    "Version",
)
_VERSIONS = [re.compile(rf"\b{family}[/ ]\d++") for family in _FAMILIES]

# Both are in the syntax of RE2.
TEXT_BROWSER = r"(?i)^(?:lynx|w3m|e?links|dillo|netsurf|url/emacs|browsh|edbrowse)\b"
DOCUMENT = (
    r"(?i)^[^?#]*\.(?:pdf|docx?|xlsx?|pptx?|od[tsp]|rtf|epub|mobi|txt|md|csv|tsv|ics|ipynb|zip|gz|tgz|bz2|xz|7z|rar"
    r"|tar|exe|msi|dmg|pkg|deb|rpm|apk|iso|jar|whl|mov|avi|mkv|flac)(?:[?#]|$)"
)


def browser_of(agent: str | None) -> str:
    """The browser and its major version, such as `Firefox/140`, or "other"."""
    matches = (version.search(agent or "") for version in _VERSIONS)
    return next((match[0] for match in matches if match), "other")
