"""Whole figures, for a model's plot methods and for MLflow."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import get_args

from topiclib.corpus.layout import Window
from topiclib.errors import InputError
from topiclib.models.checks import one_of
from topiclib.report import people, plots
from topiclib.report.canvas import Draw, Panels
from topiclib.report.story import Story
from topiclib.report.topics import Topic

MOST_TOPICS = 30  # the largest are drawn


def topics(story: Story, distinctive: bool = True) -> Panels:
    found = story.topics
    draw = partial(plots.pages, are_probabilities=found.are_probabilities)
    draws: list[tuple[str, Draw]] = [
        (
            f"Topic {topic.id}: {topic.share:.1%}",
            partial(draw, rows=found.leading(topic, distinctive), topic=topic.id),
        )
        for topic in _shown(story)
    ]
    return Panels(draws, 2.3)


def trends(story: Story, by: Window | None = None) -> Panels:
    story.fitted.record.require("trends")
    if by is not None:
        one_of("by", by, get_args(Window))
    if not story.trends:
        raise InputError("all views are on one day, so there is no trend to plot")
    shares = story.trends.shares(by := by or story.trends.best_period)
    actual = story.truth.shares(by) if story.truth else {}
    draws: list[tuple[str, Draw]] = [
        (
            _title(topic),
            partial(plots.share, shares=shares[topic.id], topic=topic.id, actual=actual.get(topic.id)),
        )
        for topic in _shown(story)
    ]
    return Panels(draws, 1.7)


def flow(story: Story) -> Panels:
    return Panels(
        [("Users by their main topic", partial(plots.flow, users=_people(story).flow))], 4.5, width=6
    )


def mobility(story: Story) -> Panels:
    if "mobility" not in (sample := _people(story).sample):
        raise InputError(f"the {story.fitted.record.kind} model has no mobility: fit the drift model")
    return Panels(
        [("Mobility of returning users", partial(plots.mobility, values=sample["mobility"]))], 3, width=6
    )


def user(story: Story, name: object) -> Panels:
    path = people.path_of(story.fitted, str(name))
    return Panels([(path.user, partial(plots.path, found=path))], 3, width=8)


def repetition(story: Story) -> Panels:
    if not len(story.topics.windows):
        raise InputError(f"the {story.fitted.record.kind} model has no repetition: fit the hypergraph model")
    draws: list[tuple[str, Draw]] = [
        (
            _title(topic),
            partial(plots.repetition, course=story.topics.course(topic), topic=topic.id, named=True),
        )
        for topic in _shown(story)
    ]
    return Panels(draws, 3)


def convergence(story: Story) -> Panels:
    record = story.fitted.record
    draws: list[tuple[str, Draw]] = [
        ("Convergence", partial(plots.convergence, objectives=record.objectives))
    ]
    if curve := record.topic_curve:
        draws.append(
            ("The number of topics", partial(plots.choice, perplexities=curve, chosen=len(record.topic_ids)))
        )
    return Panels(draws, 2.8)


def without_users(story: Story) -> dict[str, Panels]:
    """By name, those that the model has, and that name no user."""
    found = {}
    for figure in (topics, trends, flow, mobility, repetition, convergence):
        with suppress(InputError):
            found[figure.__name__] = figure(story)
    return found


def _shown(story: Story) -> list[Topic]:
    return story.topics.by_size[:MOST_TOPICS]


def _title(topic: Topic) -> str:
    return f"{topic.id}: {topic.brief(36)}"


def _people(story: Story) -> people.People:
    story.fitted.record.require("trends")
    if not story.people:
        raise InputError("no user came back on another day, so there is nothing to plot")
    return story.people
