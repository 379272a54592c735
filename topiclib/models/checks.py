"""Refuses sizes that cannot be fitted."""

from topiclib.core.errors import InputError
from topiclib.corpus.data import CorpusData

MAX_TOPIC_PAGES = 250_000_000  # the driver holds several such matrices
MAX_DENSE_TOPIC_PAGES = 100_000_000  # where each core sends a whole one back in every pass
MAX_TOPICS = 1_000  # kernels are compiled for a row of topics, in a time that grows with it


def capacity(corpus: CorpusData) -> int:
    size = corpus.readers.size
    return min(corpus.n_pages, size.documents - size.empty_documents)


def most_entries(by_page: bool) -> int:
    return MAX_TOPIC_PAGES if by_page else MAX_DENSE_TOPIC_PAGES


def check_limits(corpus: CorpusData, n_topics: int, by_page: bool) -> None:
    """Refuses sizes past the fixed limits. It needs no pass over the corpus, so it can come first."""
    pages = corpus.n_pages
    size = f"{n_topics:,} topics × {pages:,} pages"
    if MAX_TOPICS < n_topics <= pages:
        raise InputError(f"{n_topics:,} topics are past the limit of {MAX_TOPICS:,}")
    if n_topics <= pages and n_topics * pages > (most := most_entries(by_page)):
        raise InputError(
            f"{size} is past this kind's limit of {most:,}: ask for {most // pages:,} topics or fewer, "
            f"or set vocabulary.max_pages={most // n_topics}"
        )


def check_capacity(corpus: CorpusData, n_topics: int, sums: int, by_page: bool) -> None:
    pages = corpus.n_pages
    if n_topics > (most := capacity(corpus)):
        advice = ", or lower vocabulary.min_users to keep more pages" if corpus.pruned_views else ""
        raise InputError(
            f"{n_topics:,} topics are more than the data can hold, which is its number of "
            f"{'pages' if most == pages else 'user-days'}: ask for {most:,} or fewer{advice}"
        )
    corpus.blocks().check_room(n_topics * pages, sums, by_page, f"{n_topics:,} topics × {pages:,} pages")
