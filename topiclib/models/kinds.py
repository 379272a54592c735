"""The estimators by the names that settings and saved models know them by."""

from __future__ import annotations

from pkgutil import resolve_name

from topiclib.errors import InputError
from topiclib.kinds import HOMES
from topiclib.models import saved
from topiclib.models.base import TopicModel

KINDS: dict[str, type[TopicModel]] = {kind: resolve_name(home) for kind, home in HOMES.items()}


def restored(fitted: saved.Fitted) -> TopicModel:
    if fitted.record.kind not in KINDS:
        raise InputError(f"this is a {fitted.record.kind!r} model: upgrade topiclib to open it")
    model = KINDS[fitted.record.kind](**fitted.record.arguments)
    model._result = fitted
    return model
