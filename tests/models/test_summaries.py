"""A kind of model says what it found through its `Summary`, and neither commands nor the report know it."""

import datetime as dt
from dataclasses import dataclass

import pandas as pd
import pytest

from tests.helpers import KINDS, fit_any
from topiclib import LDA, Corpus
from topiclib.core.kinds import ESTIMATORS
from topiclib.core.nouns import Nouns
from topiclib.engines import LazyTable
from topiclib.fitted.summary import Summary, summary_of
from topiclib.models.lda import LdaFactors
from topiclib.pipeline import summaries
from topiclib.report import page
from topiclib.report.report_data import ReportData

VIEWS = pd.DataFrame(
    [
        (f"2025-03-0{day}", f"user{user}", f"/{user % 2}/{(user + day + step) % 5}", 1 + step)
        for day in range(1, 4)
        for user in range(10)
        for step in range(3)
    ],
    columns=["day", "user", "page", "count"],
)


@dataclass(frozen=True)
class CountingFactors(LdaFactors):
    @property
    def learned(self):
        return {"rows": len(self.counts)}


class CountingSummary(Summary):
    def input_lines(self):
        return ["It read nothing else."]

    def fit_lines(self, nouns):
        return [f"It counted {self.learned['rows']} {nouns.page}s."]

    def update_lines(self):
        return [f"It now counts {self.learned['rows']}."]

    def findings(self, nouns):
        return [["The last topic is ", 1, " of course."]]


class CountingModel(LDA):
    kind = "counting"
    _summary = CountingSummary

    def _fit(self, corpus, n_topics, monitor):
        factors, shares = super()._fit(corpus, n_topics, monitor)
        return CountingFactors(factors.counts), shares

    def _restore(self, matrices, learned):
        return CountingFactors(matrices["counts"])


def test_a_new_kinds_sentences_reach_the_commands_and_the_report(monkeypatch):
    monkeypatch.setitem(ESTIMATORS, "counting", f"{__name__}:CountingModel")
    model = CountingModel(2).fit(Corpus.from_frame(VIEWS))
    lines = summaries.fit_summary(model._fitted, Nouns(), []).splitlines()
    assert {"It read nothing else.", "It counted 10 pages."} <= set(lines)

    report = page.report(ReportData(model._fitted))
    finding = report[report.index("The last topic is ") : report.index(" of course.")]
    assert model.labels()["name"][1] in finding.partition("The last topic is ")[2]

    model.update(Corpus.from_frame(VIEWS.assign(day="2025-03-04", page="/new")))
    assert "It now counts 11." in summaries.update_summary(model._fitted, [dt.date(2025, 3, 4)]).splitlines()


@pytest.mark.parametrize("kind", KINDS)
def test_a_summary_fits_the_tables_and_reads_no_large_one(kind):
    fitted = fit_any(KINDS[kind](2), Corpus.from_frame(VIEWS))._fitted
    columns = fitted.table("topics").schema.names
    refused = LazyTable(lambda: pytest.fail("a summary read a large table"))
    large = dict.fromkeys(set(fitted.tables) - {"changes", "effects"}, refused)
    summary = summary_of(fitted._replace(tables=fitted.tables | large, mixes=(refused,)))

    lines = [*summary.input_lines(), *summary.fit_lines(Nouns()), *summary.update_lines()]
    assert all(line.endswith(".") for line in lines)
    assert bool(summary.findings(Nouns())) == bool(fitted.record.side_rows)
    assert bool(summary.windows) == ("window" in columns)
    assert summary.has_repetition == ("repetition" in columns)
    assert bool(summary.effects) == ("effects" in fitted.tables)
