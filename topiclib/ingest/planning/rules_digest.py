"""A digest of the settings that decide a file's counts."""

import hashlib
import json

from topiclib.core.settings import Settings


def rules_digest(settings: Settings) -> str:
    """Each source stores this digest, and is read again when it differs. So its definition must not change.

    Settings at their defaults are left out, so that new settings can be added. Two are defined otherwise:
    `users.pseudonymize` is also left out as "addresses", and `pages.content_query` is included only if on.
    """
    groups = settings.model_dump(
        include={"input", "views", "robots", "users", "pages", "text"},
        exclude={"input": {"exclude", "max_rejected", "overlap"}, "pages": {"catalogue", "encoder"}},
        exclude_defaults=True,
    )
    if settings.users.pseudonymize == "addresses":
        del groups["users"]["pseudonymize"]
    pages = groups.setdefault("pages", {})
    pages.pop("content_query", None)
    if settings.pages.content_query:
        pages["content_query"] = True
    text = json.dumps({name: group for name, group in groups.items() if group})
    return hashlib.sha256(text.encode()).hexdigest()[:16]
