"""Decides whether a new model, the challenger, takes the registry's alias from the champion."""

import datetime as dt
import math

from topiclib.core.errors import InputError
from topiclib.core.kinds import has_probabilities
from topiclib.fitted.saved import Fitted
from topiclib.fitted.updates import regulars
from topiclib.fitted.updates.updater import score_forecast
from topiclib.models.evaluation import study
from topiclib.pipeline import updating
from topiclib.pipeline.champion_check import MAX_EXCESS, MIN_REGULAR_VISITS, ChampionCheck
from topiclib.pipeline.fitting import Fitter
from topiclib.pipeline.summaries import day_range
from topiclib.storage import model_store
from topiclib.storage.manifest import StoredModel
from topiclib.tracking.registry import Champion, Promotion

UNKNOWN_PAGE_PROBABILITY = 1e-7  # for a page that a model lacks, so that pruning more gains nothing
ROUNDING = 1e-9
TOLERANCE = 0.2  # by which the regular users' perplexity may rise; on ordinary nights it did by up to 0.05


def judge(fitter: Fitter, challenger: StoredModel, champion: Champion) -> Promotion:
    """Checks the challenger for harm from bad data, and then compares settings if they differ."""
    if any(challenger.last_day < day <= champion.last_day for day in fitter.write.manifest.days):
        return Promotion(False, f"version {champion.version} has seen later days")
    with fitter.context.stages.stage("promotion", "Checking it against the champion", animated=False):
        data_verdict = _check_new_data(fitter, challenger, champion)
        if not data_verdict.wins or champion.recipe == challenger.recipe:
            return data_verdict
        settings_verdict = _compare_settings(fitter, challenger, champion)
    return settings_verdict._replace(scores={**data_verdict.scores, **settings_verdict.scores})


def _check_new_data(fitter: Fitter, challenger: StoredModel, champion: Champion) -> Promotion:
    """Finds out whether what the model has learned since the champion has harmed it."""
    stored_champion = _find_champion(fitter, challenger, champion)
    if not stored_champion:
        return Promotion(True, "this workspace holds no other model to check it against")
    new_days = [
        day
        for day, counts in fitter.write.manifest.days.items()
        if day <= challenger.last_day
        and (day > stored_champion.last_day or counts.write > stored_champion.id)  # ids sort by time
    ]
    check = ChampionCheck(fitter, challenger, stored_champion, new_days)
    if surge := check.abnormal_day():
        return Promotion(False, str(surge))
    score = check.scores()
    if not score:
        return Promotion(True, "no day is abnormal, and too few regular users came to score it")
    scores = {
        "regulars.perplexity": score.perplexity,
        "regulars.champion_perplexity": score.champion_perplexity,
        "regulars.pushed_share": score.excess,
    }
    if score.excess > MAX_EXCESS:
        reason = (
            f"it gives {score.excess:.0%} of its forecast to pages that regular users do not open, such as "
            f"{score.top_excess_page}. If those views are not real, "
            "`topiclib remove` takes their file or day out"
        )
        return Promotion(False, reason, scores)
    reason = (
        f"its perplexity for regular users on {day_range(score.days)} is {score.perplexity:,.2f}, "
        f"against {score.champion_perplexity:,.2f} for version {champion.version}"
    )
    return Promotion(score.perplexity <= score.champion_perplexity * (1 + TOLERANCE), reason, scores)


def _find_champion(fitter: Fitter, challenger: StoredModel, champion: Champion) -> StoredModel | None:
    """The champion. If the alias was moved to a version that is not kept here, the nearest one stands in."""
    write = fitter.write
    candidates = [
        model
        for model in write.manifest.models.values()
        if model.id != challenger.id and has_probabilities(model.recipe.model.kind)
    ]
    return min(
        candidates,
        key=lambda model: (model.id != champion.model, abs(model.last_day - champion.last_day)),
        default=None,
    )


def _compare_settings(fitter: Fitter, challenger: StoredModel, champion: Champion) -> Promotion:
    """Scores the challenger and the champion on views that neither has seen."""
    hold_out = _refit_both if challenger.id == challenger.fit else _models_before_update
    try:
        days, challenger_model, champion_model = hold_out(fitter, challenger, champion)
    except InputError as error:
        return Promotion(False, f"it cannot be compared with version {champion.version}, as {error}")
    perplexity, champion_perplexity = _perplexities(
        fitter, challenger, days, challenger_model, champion_model
    )
    return Promotion(
        perplexity <= champion_perplexity * (1 + ROUNDING),
        f"its held-out perplexity on {day_range(days)} is {perplexity:,.2f}, "
        f"against {champion_perplexity:,.2f} for version {champion.version}",
        {"held_out.perplexity": perplexity, "held_out.champion_perplexity": champion_perplexity},
    )


def _refit_both(
    fitter: Fitter, challenger: StoredModel, champion: Champion
) -> tuple[list[dt.date], Fitted, Fitted]:
    """Fits both again without the last days, since a fit has seen all. Returns those days and both."""
    seen = [day for day in fitter.write.manifest.days if day <= challenger.last_day] or [challenger.last_day]
    cut, _ = study.window(seen[0], seen[-1], None, None)
    title = f"For the registry, fitting {{}} to the days before {cut}"
    challenger_model = fitter.fit(challenger.recipe, cut, "promotion_fit", title)
    champion_model = fitter.fit(champion.recipe, cut, "promotion_fit", title)
    return [day for day in seen if day >= cut], challenger_model, champion_model


def _models_before_update(
    fitter: Fitter, challenger: StoredModel, champion: Champion
) -> tuple[list[dt.date], Fitted, Fitted]:
    """An update's last days, the model from before them, and the champion as it is served."""
    write = fitter.write
    models = fitter.write.manifest.models
    earlier = [model for model in models.values() if model.mixes == challenger.mixes[:-1]]
    if not earlier or champion.model not in models:
        raise InputError("this workspace does not hold both")
    last_seen = max(earlier[0].last_day, champion.last_day)
    days = [day for day in write.manifest.days if last_seen < day <= challenger.last_day]
    if not days:
        raise InputError("there is no day that neither has seen")
    spark = updating.choose_session(fitter, challenger, days)
    return (
        days,
        model_store.read(write, spark, earlier[0]),
        model_store.read(write, spark, models[champion.model]),
    )


def _perplexities(
    fitter: Fitter,
    challenger: StoredModel,
    days: list[dt.date],
    challenger_model: Fitted,
    champion_model: Fitted,
) -> list[float]:
    """Both models' perplexities for the champion's regular users, or for all on a site with too few."""
    spark = updating.choose_session(fitter, challenger, days)
    perplexities = []
    for model in (challenger_model, champion_model):  # each may know a page by another spelling
        corpus = updating.unpruned_corpus(fitter, days, spark, model, users_of=champion_model)
        if regulars.traffic(champion_model, corpus, math.inf).regular_visits.sum() >= MIN_REGULAR_VISITS:
            corpus = regulars.keep_regulars(champion_model, corpus)
        score = score_forecast(model, corpus)
        unknown_log_probability = (score.views - score.known_views) * math.log(UNKNOWN_PAGE_PROBABILITY)
        perplexities.append(math.exp(-(score.log_probability + unknown_log_probability) / score.views))
    return perplexities
