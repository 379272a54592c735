"""Whether a model forecasts no worse than the registry's champion, on views that neither has seen."""

from __future__ import annotations

import datetime as dt
import math

from topiclib.errors import InputError
from topiclib.evaluation import study
from topiclib.models.daily.advance import foresight
from topiclib.models.saved import Fitted
from topiclib.pipeline import updating
from topiclib.pipeline.fitting import Fitter, estimator
from topiclib.storage import shelf
from topiclib.storage.manifest import Held
from topiclib.tracking.registry import Champion, Verdict

UNKNOWN_PAGE = 1e-7  # the chance of a page that a model lacks, so that pruning more gains nothing
ROUNDING = 1e-9


def judge(fitter: Fitter, held: Held, champion: Champion) -> Verdict:
    if champion.recipe == held.recipe:
        return Verdict(True, f"it has the same settings as version {champion.version}, and is no older")
    try:
        days, ours, theirs = (_as_twins if held.id == held.fit else _as_they_were)(fitter, held, champion)
    except InputError as error:
        return Verdict(False, f"it cannot be compared with version {champion.version}, as {error}")
    span = f"{days[0]} to {days[-1]}" if len(days) > 1 else days[0]
    return Verdict(
        ours <= theirs * (1 + ROUNDING),
        f"its held-out perplexity on {span} is {ours:,.2f}, "
        f"against {theirs:,.2f} for version {champion.version}",
        {"held_out.perplexity": ours, "held_out.champion_perplexity": theirs},
    )


def _as_twins(fitter: Fitter, held: Held, champion: Champion) -> tuple[list[dt.date], float, float]:
    """A fit has seen every day. So it and the champion are both fitted again, without the last days."""
    seen = [day for day in fitter.write.manifest.days if day <= held.last_day] or [held.last_day]
    cut, _ = study.window(seen[0], seen[-1], None, None)
    days, title = (
        [day for day in seen if day >= cut],
        f"For the registry, fitting {{}} to the days before {cut}",
    )
    ours, theirs = (
        _perplexity(
            fitter, fitter.fit(estimator(recipe.model), recipe, cut, "contest", title)._fitted, days, held
        )
        for recipe in (held.recipe, champion.recipe)
    )
    return days, ours, theirs


def _as_they_were(fitter: Fitter, held: Held, champion: Champion) -> tuple[list[dt.date], float, float]:
    """An update is scored as it was before its last days, beside the champion as it is served."""
    write, models = fitter.write, fitter.write.manifest.models
    earlier = [one for one in models.values() if one.mixes == held.mixes[:-1]]
    if not earlier or champion.model not in models:
        raise InputError("this workspace does not hold both")
    days = [
        day
        for day in write.manifest.days
        if max(earlier[0].last_day, champion.last_day) < day <= held.last_day
    ]
    if not days:
        raise InputError("there is no day that neither has seen")
    spark = updating.session(fitter, held, days)
    ours, theirs = (
        _perplexity(fitter, shelf.read(write, spark, one), days, held)
        for one in (earlier[0], models[champion.model])
    )
    return days, ours, theirs


def _perplexity(fitter: Fitter, fitted: Fitted, days: list[dt.date], held: Held) -> float:
    with fitter.context.stages.stage("contest", "Scoring it for the registry"):
        found = foresight(fitted, updating.later_corpus(fitter, days, updating.session(fitter, held, days)))
    unknown = (found.views - found.known_views) * math.log(UNKNOWN_PAGE)
    return math.exp(-(found.log_probability + unknown) / found.views)
