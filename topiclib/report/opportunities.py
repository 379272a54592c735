"""Each interest's demand and growth, against the pages that serve it."""

from typing import NamedTuple

from topiclib.report.topics import Topic, Topics
from topiclib.report.trends import Trends

BUSY = 1.3  # views for each page, against the average, from which an interest is short of pages
BUSY_IF_RISING = 0.9
MIN_VIEWS = 30
MIN_PAGES = 2


class Opportunity(NamedTuple):
    topic: Topic
    views: float
    pages: int  # whose main topic it is
    ratio: float  # its views for each page, over those of all interests
    top_page_share: float
    direction: int  # 1 if it has clearly risen, −1 if fallen
    growth: float  # its recent share over its overall one

    @property
    def is_promising(self) -> bool:
        if self.topic.is_shaky or self.direction < 0 or self.views < MIN_VIEWS or self.pages < MIN_PAGES:
            return False
        return self.ratio >= (BUSY_IF_RISING if self.direction > 0 else BUSY)


def opportunities(topics: Topics, trends: Trends | None, all_views: int) -> list[Opportunity]:
    """One for each interest that has pages. The promising come first, and among them the most wanted now."""
    served = [topic for topic in topics.interests if topics.page_counts[topic.column]]
    usual = sum(topic.share for topic in served) / max(
        sum(topics.page_counts[topic.column] for topic in served), 1
    )
    rows = []
    for topic in served:
        pages = int(topics.page_counts[topic.column])
        direction = trends.direction(topic.id) if trends else 0
        rows.append(
            Opportunity(
                topic,
                topic.share * all_views,
                pages,
                topic.share / pages / (usual + 1e-300),
                float(topics.values[:, topic.column].max()),
                direction,
                float(trends.growth.after[topic.id] / (topic.share + 1e-12)) if trends and direction else 1.0,
            )
        )
    return sorted(rows, key=lambda row: (not row.is_promising, -row.ratio * row.growth))
