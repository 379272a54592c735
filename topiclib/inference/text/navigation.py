"""Finds the pages that everybody passes through, whatever they came for.

Such a page is opened on many days, and the other pages of those days are like those of any day. A page with a
usual name for one, such as /login, is taken unless the data say that it goes with an interest.
"""

import re

import numpy as np
import pyarrow as pa

from topiclib.corpus.blocks import Documents
from topiclib.corpus.text.wording import Boilerplate
from topiclib.inference.text.covisits import page_covisits

MIN_SHARE_OF_VISITS = 0.03  # that all such pages need together, to be worth a topic
MIN_SHARE_OF_COVISITS = 0.01  # for a page without a usual name
FULL_WEIGHT_SHARE = 0.01  # a page that is opened on more of the days counts for less as company
MIN_COMPANY = 8  # days, for a page's company to be measured
MIN_MEASURED_PAGES = 5
MIN_TYPICAL_DIVERGENCE = 0.1  # below it, no page says much of its readers

_USUAL = r"""
    home(\ ?page)? | index | main\ page | front\ page | start(seite)? | accueil | inicio
    | (site\ |store\ |advanced\ )?search(\ results?)? | suche | recherche | buscar | busca | cerca | zoeken
    | (view\ |my\ |your\ |shopping\ )?(cart|basket) | shopping\ bag | warenkorb | panier | carrito | carrello
    | check\ ?out(\ .*)? | kasse | payment(\ methods?)? | order\ (confirmation|completed?|received)
    | (user\ )?(log\ ?(in|out|on)|sign\ ?(in|out|up)|register|registration|password) | anmelden | connexion
    | (my\ ?|your\ )?(account|wish\ ?list) | user
    | about(\ (us|me))? | contact(\ us)? | kontakt | contacto | impressum | datenschutz | site\ ?map
    | privacy(\ policy)? | terms(\ (of\ (use|service)|and\ conditions))? | faq | frequently\ asked\ questions
    | shipping(\ (information|policy))? | returns?\ policy
"""
_USUAL_HEADING = re.compile(_USUAL, re.IGNORECASE | re.VERBOSE)
_USUAL_PATH = re.compile(
    r"(?i)(?:[a-z]+://)?(?:[\w.-]+\.[a-z]+)?(?:/[a-z]{2}(?:-[a-z]{2})?)?"  # any host and language
    r"(?:/index\.\w+|/[45]0[0-4](?:\.html)?|/page/\d+|(?=/$)"
    r"|(?:/author/[^/]+|/(?:19|20)\d\d(?:/\d\d){0,2})(?:/page/\d+)?)/?"  # a blog's archives
)
_LAST_SEGMENT = re.compile(r"^(?:/[^/?]{1,20})?/([^/?.]{1,40})(?:\.\w+)?/?$")  # of a path with one or two
_ERROR = re.compile(
    r"(?i)^\W*(?:error\W*)?(?:40[34]\W*|500\W*)?"
    r"(?:error|40[34]|(?:page )?(?:not found|unavailable)|access denied|(?:seite )?nicht gefunden"
    r"|page (?:introuvable|non trouvée)|página no encontrada)\s*(?:$|[|:·–—-])"
)


def have_usual_names(pages: pa.Table, boilerplate: Boilerplate) -> np.ndarray:
    names = pages["page"].cast(pa.string()).to_pylist()
    return np.array(list(map(_is_usual, names, boilerplate.headings(pages))), bool)


def are_errors(pages: pa.Table) -> np.ndarray:
    return np.array([bool(title and _ERROR.match(title)) for title in pages["title"].to_pylist()], bool)


def _is_usual(name: str, heading: str) -> bool:
    last_segment = _LAST_SEGMENT.search(name)
    texts = [heading, re.sub("[-_+]", " ", last_segment[1])] if last_segment else [heading]
    return bool(_USUAL_PATH.fullmatch(name) or any(map(_USUAL_HEADING.fullmatch, texts)))


def by_company(documents: Documents, memberships: np.ndarray, has_usual_name: np.ndarray) -> np.ndarray:
    """A mask of the navigation pages, given days with several pages and any rough topics."""
    n_pages = len(memberships)
    share_of_days = page_covisits(documents, n_pages) / max(len(documents.lengths), 1)
    company = memberships / np.maximum(share_of_days / FULL_WEIGHT_SHARE, 1)[:, None]
    divergence, error = _divergences(documents, company * ~has_usual_name[:, None])
    is_measured = np.isfinite(error)
    if is_measured.sum() < MIN_MEASURED_PAGES:
        return has_usual_name
    typical = np.median(divergence[is_measured])
    if typical < MIN_TYPICAL_DIVERGENCE:
        return has_usual_name
    lowest = (divergence - 2 * error) / typical
    highest = (divergence + 2 * error) / typical
    # The more days a page is on, the more it may lean to some interests.
    is_common = share_of_days >= MIN_SHARE_OF_COVISITS * share_of_days.sum()
    is_hub = is_common & (lowest <= share_of_days / 4) & (highest <= 0.5)
    return np.asarray(is_hub | (has_usual_name & (lowest <= 1)))


def _divergences(documents: Documents, company: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each page, how far the topics of its company are from those of all company, and a standard error.

    It is the χ² divergence, summed over pairs of different days, so that it is unbiased for a rare page. The
    error is infinite for a page with too little company.
    """
    n_pages = len(company)
    others = (documents.matrix(n_pages) @ company)[documents.rows]
    others = np.maximum(others - company[documents.pages] * documents.counts[:, None], 0)
    others /= np.maximum(others.sum(axis=1, keepdims=True), 1)
    weights = others.sum(axis=1)
    overall = (others.sum(axis=0) + 1e-9) / (weights.sum() + 1e-9)
    deviations = (others - weights[:, None] * overall) / np.sqrt(overall)

    def by_page(values: np.ndarray) -> np.ndarray:
        return np.bincount(documents.pages, values, n_pages)

    days = by_page(weights)
    pairs = np.maximum(days**2 - by_page(weights**2), 1e-9)
    squares = by_page((deviations**2).sum(axis=1))
    divergence = (sum(by_page(column) ** 2 for column in deviations.T) - squares) / pairs
    variance = squares / pairs / max(company.shape[1] - 1, 1)  # of the mean deviation, in one direction
    error = np.sqrt(2 * company.shape[1] * variance**2 + 4 * np.maximum(divergence, 0) * variance)
    is_measured = (days >= MIN_COMPANY) & (pairs >= MIN_COMPANY**2 / 2)
    return divergence * is_measured, np.where(is_measured, error, np.inf)
