"""The next page of a visit, as a mixture of experts.

Each expert is a distribution over pages, such as "what has followed these two" or "back to the page before".
Their weights are a softmax of what is known of the visit, so that a rare page leans on its topics, and a
much-read one on its followers. This file imports only NumPy, and is copied into each registered model.
"""

from typing import NamedTuple

import numpy as np

MAX_OPENED = 10  # of a visit's latest pages, which are read
UNKNOWN = -1  # the id of a page that the model lacks
NO_PAGE = -2  # before a visit's start
MAX_PAST_PAGES = 100  # of a user, the most viewed
RECENCY = 0.75  # the weight of a page, against the one after it
LEADING_TOPICS = 3  # of a mix, whose likeliest pages are ranked
SPARE_CANDIDATES = 10
MAX_RANKED = 1_000
ID_BITS = 21

# Each expert, with the log of its weight before any data.
EXPERTS = {
    "after the last two": 0.5,
    "after the last": 0.5,
    "after the last, of late": 0.0,
    "after the last, in the visit's topics": 0.0,
    "after the last, in the user's topics": -0.5,
    "after the last, and opened already": -1.5,
    "after the last, and not opened yet": 0.0,
    "after the last, and soon after the earlier ones": 0.0,
    "after the last, and rare": -1.0,
    "after the last two, and opened already": -1.5,
    "a few steps after the last": -0.5,
    "after the one before": -1.0,
    "a few steps after the earlier ones": -1.0,
    "before the last": -1.0,
    "back to the one before": -1.0,
    "back to an earlier one": -1.5,
    "the user's past": -1.0,
    "the visit's topics": 0.0,
    "the user's topics": -1.5,
    "popularity": -1.0,
}
N_FEATURES = 10


def transition_keys(previous: np.ndarray | int, page: np.ndarray, following: np.ndarray | int) -> np.ndarray:
    """One number for three pages, which sorts as they do. `previous` is −1 for a step after any page."""
    return (np.int64(1) + previous << 2 * ID_BITS) + (page.astype(np.int64) << ID_BITS) + following


class Transitions(NamedTuple):
    """How often one page has followed another, or another two. Each user's day counts once."""

    keys: np.ndarray  # sorted
    steps: np.ndarray  # right after
    recent: np.ndarray  # the same, with decay
    later: np.ndarray  # two to five steps after, the nearer counting for more

    def pages(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Undoes `transition_keys`."""
        mask = 2**ID_BITS - 1
        return (self.keys >> 2 * ID_BITS) - 1, self.keys >> ID_BITS & mask, self.keys & mask


class Entries(NamedTuple):
    """A sparse matrix with a row for each visit, and a column for each page."""

    visits: np.ndarray
    pages: np.ndarray
    values: np.ndarray

    def where(self, mask: np.ndarray) -> "Entries":
        return Entries(self.visits[mask], self.pages[mask], self.values[mask])

    def totals(self, n_visits: int) -> np.ndarray:
        return np.bincount(self.visits, self.values, n_visits)

    def summed(self) -> "Entries":
        """The entries in order, with those of one cell added up."""
        cells, index = np.unique(self.visits << ID_BITS | self.pages, return_inverse=True)
        return Entries(cells >> ID_BITS, cells % 2**ID_BITS, np.bincount(index, self.values, len(cells)))

    def at(self, other: "Entries") -> np.ndarray:
        """The values in the other's cells. These entries must be `summed`."""
        cells = np.append(self.visits << ID_BITS | self.pages, np.iinfo(np.int64).max)
        wanted = other.visits << ID_BITS | other.pages
        index = np.searchsorted(cells, wanted)
        return np.asarray(np.append(self.values, 0)[index] * (cells[index] == wanted))

    def best(self, n: int) -> tuple["Entries", np.ndarray]:
        """Each row's largest entries in order, and their ranks from 0. The lower page wins a tie."""
        ordered = self.where(np.lexsort((self.pages, -self.values, self.visits)))
        ranks = np.arange(len(ordered.visits)) - np.searchsorted(ordered.visits, ordered.visits)
        return ordered.where(ranks < n), ranks[ranks < n]


class Opinions(NamedTuple):
    """What the experts say of some visits."""

    sparse: list[Entries]  # of all but the last three. Each row sums to one, or is empty
    mixes: np.ndarray  # (2, visits, topics) the visit's and the user's, or zeros
    has_opinion: np.ndarray  # (visits, experts)
    features: np.ndarray  # (visits, features)

    def weights(self, gates: np.ndarray) -> np.ndarray:
        """(visits, experts) from the (features, experts) gates."""
        logs = np.where(self.has_opinion, self.features @ gates, -np.inf)
        weights = np.exp(logs - logs.max(axis=1, keepdims=True))
        return weights / weights.sum(axis=1, keepdims=True)


class NextPageModel:
    """In its methods, `opened` has the ids of each visit's pages in a row, the latest first.

    `pasts` has how often each visit's user has viewed each page before.
    """

    def __init__(
        self, transitions: Transitions, topics: np.ndarray, shares: np.ndarray, gates: np.ndarray
    ) -> None:
        self.transitions = transitions
        self.topics = topics
        self.shares = shares
        self.gates = gates
        previous, page, self._following = transitions.pages()
        is_step = (previous < 0) & (transitions.steps > 0)
        reverse_keys = transition_keys(-1, self._following[is_step], page[is_step])
        order = np.argsort(reverse_keys)
        self._reverse_keys = reverse_keys[order]
        self._preceding = page[is_step][order]
        self._reverse_steps = transitions.steps[is_step][order]
        self._overall = topics @ shares.astype(topics.dtype) + 1e-12
        recent = np.bincount(self._following[is_step], transitions.recent[is_step], len(topics))
        self.popularity = (recent + self._overall) / (recent.sum() + 1)

    def leading_pages(self, allowed: np.ndarray) -> np.ndarray:
        """The likeliest allowed pages of each topic, and last of popularity, for `top`."""
        return leading_pages([*self.topics.T, self.popularity], allowed)

    def top(
        self, opened: np.ndarray, pasts: Entries, n: int, allowed: np.ndarray, leading: np.ndarray
    ) -> tuple[Entries, np.ndarray]:
        """Each visit's likeliest next pages with their probabilities, and their ranks from 0."""
        return self.rank(self.opinions(opened, pasts), self.gates, opened[:, 0], n, allowed, leading)

    def rank(
        self,
        opinions: Opinions,
        gates: np.ndarray,
        last: np.ndarray,
        n: int,
        allowed: np.ndarray,
        leading: np.ndarray,
    ) -> tuple[Entries, np.ndarray]:
        """As `top`, under any gates. A visit's `last` page is left out, since a reload is no step."""
        weights = opinions.weights(gates)
        mixes = weights[:, -3, None] * opinions.mixes[0] + weights[:, -2, None] * opinions.mixes[1]
        main_topics = np.argsort(-mixes, axis=1, kind="stable")[:, :LEADING_TOPICS]
        lists = np.pad(main_topics, ((0, 0), (0, 1)), constant_values=-1)
        candidates = leading[:, : n + SPARE_CANDIDATES][lists].reshape(len(last), -1)
        rows = np.repeat(np.arange(len(last)), candidates.shape[1])
        parts = [Entries(rows, candidates.ravel(), np.zeros(len(rows)))]
        for expert, part in enumerate(opinions.sparse):
            parts.append(part._replace(values=part.values * weights[part.visits, expert]))
        visits, pages, scores = Entries(*map(np.concatenate, zip(*parts, strict=True))).summed()
        scores += np.einsum("nk,nk->n", mixes[visits], self.topics[pages])
        scores += weights[visits, -1] * self.popularity[pages]
        return Entries(visits, pages, scores).where(allowed[pages] & (pages != last[visits])).best(n)

    def probabilities(self, opinions: Opinions, pages: np.ndarray) -> np.ndarray:
        """(visits, experts) what each expert gives to one page for each visit."""
        sparse = [part.where(part.pages == pages[part.visits]).totals(len(pages)) for part in opinions.sparse]
        by_topics = np.einsum("mnk,nk->mn", opinions.mixes, self.topics[pages])
        return np.column_stack([*sparse, *by_topics, self.popularity[pages]])

    def opinions(self, opened: np.ndarray, pasts: Entries) -> Opinions:
        n_visits = len(opened)
        counts = self.transitions
        last = opened[:, 0]
        before = opened[:, 1]
        visits, ages = np.nonzero(opened >= 0)
        so_far = Entries(visits, opened[visits, ages], RECENCY**ages)
        pasts, _ = pasts.best(MAX_PAST_PAGES)
        mixes = np.array([self._mixes(so_far, n_visits), self._mixes(pasts, n_visits)])

        after_two = self._after(before, np.where(before < 0, UNKNOWN, last), counts.steps)
        after_last = self._after(-1, last, counts.steps)
        by_topics = np.einsum("mnk,nk->mn", mixes[:, after_last.visits], self.topics[after_last.pages])
        lifts = by_topics / self._overall[after_last.pages]
        earlier = so_far.where(ages > 0)
        owners, pages, later = self._after(-1, earlier.pages, counts.later)
        later = earlier.values[owners] * later / (np.bincount(owners, later)[owners] + 1)
        after_earlier = Entries(earlier.visits[owners], pages, later).summed()
        is_opened = (opened[after_last.visits] == after_last.pages[:, None]).any(axis=1)
        rows, entries = _look_up(self._reverse_keys, -1, last)
        sparse = [
            after_two,
            after_last,
            self._after(-1, last, counts.recent),
            *(after_last._replace(values=after_last.values * lift) for lift in lifts),
            after_last.where(is_opened),
            after_last.where(~is_opened),
            after_last._replace(
                values=np.sqrt(after_last.values)
                * after_earlier.at(after_last)
                / np.sqrt(self._overall[after_last.pages])
            ),
            after_last._replace(values=after_last.values / np.sqrt(self._overall[after_last.pages])),
            after_two.where((opened[after_two.visits] == after_two.pages[:, None]).any(axis=1)),
            self._after(-1, last, counts.later),
            self._after(-1, before, counts.steps),
            after_earlier,
            Entries(rows, self._preceding[entries], self._reverse_steps[entries]),
            so_far.where(ages == 1),
            so_far.where(ages > 1),
            pasts,
        ]
        sparse = [part.where((part.pages != last[part.visits]) & (part.values > 0)) for part in sparse]
        totals = np.array([part.totals(n_visits) for part in sparse])
        depths = (opened != NO_PAGE).sum(axis=1)
        has_gone_back = (opened[:, :-2] == opened[:, 2:]) & (opened[:, 2:] >= 0)
        features = [
            np.ones(n_visits),
            np.log1p(totals[0]) / 3,
            np.log1p(totals[1]) / 3 - 1,
            _share_of_singletons(sparse[0], totals[0]),
            _share_of_singletons(sparse[1], totals[1]),
            np.log(np.maximum(depths, 1)) - 1,
            (opened[:, 1:] == last[:, None]).any(axis=1) & (last >= 0),
            has_gone_back.any(axis=1),
            np.log1p(totals[list(EXPERTS).index("after the last, and opened already")] / (totals[1] + 1) * 10)
            / 2,
            np.log1p(totals[-1]) / 3,
        ]
        return Opinions(
            [
                part._replace(values=part.values / total[part.visits])
                for part, total in zip(sparse, totals, strict=True)
            ],
            mixes,
            np.vstack([totals > 0, mixes.any(axis=2), np.ones(n_visits, bool)]).T,
            np.column_stack(features),
        )

    def _after(self, previous: np.ndarray | int, pages: np.ndarray, counts: np.ndarray) -> Entries:
        rows, entries = _look_up(self.transitions.keys, previous, pages)
        return Entries(rows, self._following[entries], counts[entries])

    def _mixes(self, entries: Entries, n_visits: int) -> np.ndarray:
        memberships = self.topics[entries.pages] * self.shares / self._overall[entries.pages, None]
        cells = entries.visits[:, None] * len(self.shares) + np.arange(len(self.shares))
        sums = np.bincount(
            cells.ravel(), (memberships * entries.values[:, None]).ravel(), n_visits * len(self.shares)
        )
        sums = sums.reshape(n_visits, len(self.shares))
        return np.asarray(sums / np.maximum(sums.sum(axis=1, keepdims=True), 1e-12))


def leading_pages(scores: list[np.ndarray], allowed: np.ndarray) -> np.ndarray:
    """For each array of the pages' scores, a row with the ids of the best allowed ones, in order."""
    pages = np.flatnonzero(allowed)
    n = min(MAX_RANKED + SPARE_CANDIDATES, len(pages))
    leading = np.empty((len(scores), n), np.int64)
    for row, values in enumerate(scores if n else []):
        best = pages[np.argpartition(-values[pages], n - 1)[:n]]
        leading[row] = best[np.lexsort((best, -values[best]))]
    return leading


def _look_up(
    keys: np.ndarray, previous: np.ndarray | int, pages: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The transitions from each of some pages: the index of the page, and that of the key."""
    first = transition_keys(previous, pages, 0)
    starts = np.searchsorted(keys, first)
    lengths = (np.searchsorted(keys, first + 2**ID_BITS) - starts) * (pages >= 0)
    rows = np.repeat(np.arange(len(pages)), lengths)
    return rows, (starts - np.cumsum(lengths) + lengths)[rows] + np.arange(len(rows))


def _share_of_singletons(counts: Entries, totals: np.ndarray) -> np.ndarray:
    """Good and Turing's estimate of the chance of a page that has not followed yet."""
    return np.asarray((counts.where(counts.values < 1.5).totals(len(totals)) + 0.5) / (totals + 1) - 0.5)
