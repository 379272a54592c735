"""Refuses sizes that cannot be fitted."""

from topiclib.corpus.data import CorpusData
from topiclib.errors import InputError

MAX_TOPIC_PAGES = 100_000_000  # a pass sends this many float64 sums back from each block
MAX_TOPICS = 1_000  # kernels are compiled for a row of topics, in a time that grows with it


def capacity(corpus: CorpusData) -> int:
    size = corpus.readers.size
    return min(corpus.n_pages, size.documents - size.empty_documents)


def check_limits(corpus: CorpusData, n_topics: int) -> None:
    """Refuses sizes past the fixed limits. It needs no pass over the corpus, so it can come first."""
    pages = corpus.n_pages
    size = f"{n_topics:,} topics × {pages:,} pages"
    if MAX_TOPICS < n_topics <= pages:
        raise InputError(f"{n_topics:,} topics are past the limit of {MAX_TOPICS:,}")
    if n_topics <= pages and n_topics * pages > MAX_TOPIC_PAGES:
        raise InputError(
            f"{size} is past the limit of {MAX_TOPIC_PAGES:,} that can be broadcast and summed: ask for "
            f"{MAX_TOPIC_PAGES // pages:,} topics or fewer, or set vocabulary.max_pages="
            f"{MAX_TOPIC_PAGES // n_topics}"
        )


def check_capacity(corpus: CorpusData, n_topics: int, sums: int) -> None:
    pages = corpus.n_pages
    if n_topics > (most := capacity(corpus)):
        advice = ", or lower vocabulary.min_users to keep more pages" if corpus.pruned_views else ""
        raise InputError(
            f"{n_topics:,} topics are more than the data can hold, which is its number of "
            f"{'pages' if most == pages else 'user-days'}: ask for {most:,} or fewer{advice}"
        )
    corpus.blocks().check_room(8 * sums * n_topics * pages, f"{n_topics:,} topics × {pages:,} pages")
