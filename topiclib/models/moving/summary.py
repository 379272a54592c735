"""What a model whose topics move says of its fit."""

from topiclib.core.catalogue import CHANGES
from topiclib.core.formatting import pluralize
from topiclib.core.nouns import Nouns
from topiclib.core.settings.windows import window_noun
from topiclib.fitted.summary import Summary, TopicWindows
from topiclib.models.moving.timeline import Timeline


class MovingSummary(Summary):
    @property
    def windows(self) -> TopicWindows:
        timeline = Timeline.read(self.learned)
        return TopicWindows(timeline.period, timeline.starts.astype("datetime64[D]"))

    def fit_lines(self, nouns: Nouns) -> list[str]:
        period = window_noun(self.windows.period)
        n_windows = len(self.windows.starts)
        if n_windows == 1:
            return [f"All {nouns.view}s lie within one {period}, so its topics hold still."]
        span = pluralize(n_windows, period)
        if not len(self.fitted.table(CHANGES.name).arrow()):
            return [f"Over {span}, no {nouns.page} clearly rose or fell within a topic."]
        return [
            f"Its topics move over {span}, and are shown as their average.",
            f"`topiclib export changes` lists the {nouns.page}s that rose and fell.",
        ]
