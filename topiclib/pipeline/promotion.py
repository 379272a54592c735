"""Whether a model may take the registry's alias from the champion."""

import datetime as dt
import math

from topiclib.core.errors import InputError
from topiclib.core.kinds import has_probabilities
from topiclib.fitted.saved import Fitted
from topiclib.fitted.updates import regulars
from topiclib.fitted.updates.updater import score_forecast
from topiclib.models.evaluation import study
from topiclib.pipeline import updating
from topiclib.pipeline.champion_check import ENOUGH_VISITS, MOST_PUSHED, ChampionCheck
from topiclib.pipeline.fitting import Fitter
from topiclib.storage import model_store
from topiclib.storage.manifest import StoredModel
from topiclib.tracking.registry import Champion, Promotion

UNKNOWN_PAGE = 1e-7  # the chance of a page that a model lacks, so that pruning more gains nothing
ROUNDING = 1e-9
TOLERANCE = 0.2  # by which the regular users' perplexity may rise; on ordinary nights it did by up to 0.05


def judge(fitter: Fitter, stored: StoredModel, champion: Champion) -> Promotion:
    if any(stored.last_day < day <= champion.last_day for day in fitter.write.manifest.days):
        return Promotion(False, f"version {champion.version} has seen later days")
    with fitter.context.stages.stage("promotion", "Checking it against the champion", animated=False):
        checked = _of_the_data(fitter, stored, champion)
        if not checked.wins or champion.recipe == stored.recipe:
            return checked
        compared = _of_the_settings(fitter, stored, champion)
    return compared._replace(scores={**checked.scores, **compared.scores})


def _of_the_data(fitter: Fitter, stored: StoredModel, champion: Champion) -> Promotion:
    """Finds out whether what the model has learned since the champion has harmed it."""
    if not (rival := _stored(fitter, stored, champion)):
        return Promotion(True, "this workspace holds no other model to check it against")
    new_days = [
        day
        for day, counts in fitter.write.manifest.days.items()
        if day <= stored.last_day and (day > rival.last_day or counts.write > rival.id)  # ids sort by time
    ]
    check = ChampionCheck(fitter, stored, rival, new_days)
    if surge := check.abnormal_day():
        return Promotion(False, str(surge))
    if not (found := check.scores()):
        return Promotion(True, "no day is abnormal, and too few regular users came to score it")
    scores = {
        "regulars.perplexity": found.ours,
        "regulars.champion_perplexity": found.theirs,
        "regulars.pushed_share": found.pushed,
    }
    if found.pushed > MOST_PUSHED:
        reason = (
            f"it gives {found.pushed:.0%} of its forecast to pages that regular users do not open, such as "
            f"{found.favourite}. If those views are not real, `topiclib remove` takes their file or day out"
        )
        return Promotion(False, reason, scores)
    reason = (
        f"its perplexity for regular users on {_span(found.days)} is {found.ours:,.2f}, "
        f"against {found.theirs:,.2f} for version {champion.version}"
    )
    return Promotion(found.ours <= found.theirs * (1 + TOLERANCE), reason, scores)


def _stored(fitter: Fitter, stored: StoredModel, champion: Champion) -> StoredModel | None:
    """The champion. If the alias was moved to a version that is not kept here, the nearest one stands in."""
    write = fitter.write
    others = [
        one
        for one in write.manifest.models.values()
        if one.id != stored.id and has_probabilities(one.recipe.model.kind)
    ]
    return min(
        others,
        key=lambda one: (one.id != champion.model, abs(one.last_day - champion.last_day)),
        default=None,
    )


def _of_the_settings(fitter: Fitter, stored: StoredModel, champion: Champion) -> Promotion:
    """Scores both on views that neither has seen."""
    try:
        days, ours, theirs = (_refitted if stored.id == stored.fit else _as_they_were)(
            fitter, stored, champion
        )
    except InputError as error:
        return Promotion(False, f"it cannot be compared with version {champion.version}, as {error}")
    our_score, their_score = _perplexities(fitter, stored, days, ours, theirs)
    return Promotion(
        our_score <= their_score * (1 + ROUNDING),
        f"its held-out perplexity on {_span(days)} is {our_score:,.2f}, "
        f"against {their_score:,.2f} for version {champion.version}",
        {"held_out.perplexity": our_score, "held_out.champion_perplexity": their_score},
    )


def _refitted(
    fitter: Fitter, stored: StoredModel, champion: Champion
) -> tuple[list[dt.date], Fitted, Fitted]:
    """A fit has seen every day. So it and the champion are both fitted again, without the last days."""
    seen = [day for day in fitter.write.manifest.days if day <= stored.last_day] or [stored.last_day]
    cut, _ = study.window(seen[0], seen[-1], None, None)
    title = f"For the registry, fitting {{}} to the days before {cut}"
    ours, theirs = (
        fitter.fit(recipe, cut, "promotion_fit", title) for recipe in (stored.recipe, champion.recipe)
    )
    return [day for day in seen if day >= cut], ours, theirs


def _as_they_were(
    fitter: Fitter, stored: StoredModel, champion: Champion
) -> tuple[list[dt.date], Fitted, Fitted]:
    """An update is scored as it was before its last days, beside the champion as it is served."""
    write = fitter.write
    models = fitter.write.manifest.models
    earlier = [one for one in models.values() if one.mixes == stored.mixes[:-1]]
    if not earlier or champion.model not in models:
        raise InputError("this workspace does not hold both")
    last_seen = max(earlier[0].last_day, champion.last_day)
    if not (days := [day for day in write.manifest.days if last_seen < day <= stored.last_day]):
        raise InputError("there is no day that neither has seen")
    spark = updating.session(fitter, stored, days)
    return (
        days,
        model_store.read(write, spark, earlier[0]),
        model_store.read(write, spark, models[champion.model]),
    )


def _perplexities(
    fitter: Fitter, stored: StoredModel, days: list[dt.date], ours: Fitted, theirs: Fitted
) -> list[float]:
    """Both models' perplexities for the champion's regular users, or for all on a site with too few."""
    corpus = updating.later_corpus(fitter, days, updating.session(fitter, stored, days))
    if regulars.traffic(theirs, corpus, math.inf).regular_visits.sum() >= ENOUGH_VISITS:
        corpus = regulars.only(theirs, corpus)
    result = []
    for model in (ours, theirs):
        found = score_forecast(model, corpus)
        unknown = (found.views - found.known_views) * math.log(UNKNOWN_PAGE)
        result.append(math.exp(-(found.log_probability + unknown) / found.views))
    return result


def _span(days: list[dt.date]) -> str:
    return f"{days[0]} to {days[-1]}" if len(days) > 1 else str(days[0])
