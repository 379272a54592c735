"""Settles the settings whose defaults depend on the data: the kind of model, and the pruning of text."""

import datetime as dt

from topiclib.core.nouns import TEXT
from topiclib.core.settings import Text, VocabularySettings
from topiclib.corpus.data import CorpusData
from topiclib.pipeline.fitting import Fitter
from topiclib.storage.manifest import FitSettings

FEW_RETURNING = 10  # users, if they are also under this share of all
FEW_RETURNING_SHARE = 0.01
LEAST_DOCUMENTS = 500  # for text to be pruned further
LEAST_WORDS = 1_000  # likewise
MIN_DOCUMENTS = 5
# A word is too common if it is in this share of the documents for each different word that one has.
SHARE_FOR_EACH_WORD = 0.0026
MAX_SHARES = (0.1, 0.5)
# English ones that Spark's list of stop words lacks.
FUNCTION_WORDS = (
    "across almost along already also although always among amongst another around away became become "
    "becomes besides beyond can could either else enough especially even ever every everything far get "
    "gets got hence hereby herein however indeed instead less let many may might moreover much must "
    "neither never nevertheless often one others otherwise perhaps quite rather several shall since "
    "something sometimes still thereby therefore therein thereof thereto though throughout thus together "
    "toward towards two unless upon us via well whatever whenever whereas whether whose will within "
    "without yet"
)


def settle(fitter: Fitter, end: dt.date) -> list[str]:
    """Changes the fitter's settings. Returns a sentence on each choice that a user would not expect."""
    settings = fitter.context.settings
    nouns = fitter.write.nouns
    said = []
    model = settings.model
    vocabulary = settings.vocabulary
    prunes = nouns.is_text and not {"min_users", "max_share"} <= vocabulary.model_fields_set
    if model.kind != "auto" and not prunes:
        return []
    corpus = fitter.whole(FitSettings.of(settings), end)
    are_documents = nouns.among(corpus.size.users, corpus.size.documents) == TEXT
    if model.kind == "auto" and (model.outcomes or model.links):
        model = model.model_copy(update={"kind": "supervised" if model.outcomes else "relational"})
    elif model.kind == "auto":
        model = model.model_copy(update={"kind": _kind(corpus, are_documents)})
        alone = "Each document stands alone" if are_documents else f"Hardly any {nouns.user} comes back"
        if model.kind == "dtm":
            said.append(f"{alone}, so this is the dynamic topic model, whose topics move (model.kind).")
        elif model.kind == "lda":
            said.append(f"{alone} and all are of one day, so this is LDA (model.kind).")
    if (
        prunes
        and are_documents
        and corpus.size.documents >= LEAST_DOCUMENTS
        and corpus.n_pages >= LEAST_WORDS
    ):
        vocabulary = _for_text(corpus, vocabulary, settings.text)
        said.append(
            f"It keeps the words that are in at least {vocabulary.min_users} documents, and in at most "
            f"{vocabulary.max_share:.0%} of them (vocabulary.*)."
        )
    changed = settings.model_copy(update={"model": model, "vocabulary": vocabulary})
    fitter.context = fitter.context._replace(settings=changed)
    return said


def _kind(corpus: CorpusData, are_documents: bool) -> str:
    """On a site's first day nobody has had the chance to come back."""
    if corpus.first_day == corpus.last_day:
        return "lda" if are_documents else "drift"
    returning = corpus.size.users - corpus.size.one_day_users
    return "dtm" if returning < min(FEW_RETURNING, FEW_RETURNING_SHARE * corpus.size.users) else "drift"


def _for_text(corpus: CorpusData, given: VocabularySettings, text: Text) -> VocabularySettings:
    """The longer the documents, the more of them a word of their subject is in."""
    share = SHARE_FOR_EACH_WORD * corpus.size.non_zeros / corpus.size.documents
    usual: dict[str, object] = {
        "min_users": MIN_DOCUMENTS,
        "max_share": round(min(max(share, MAX_SHARES[0]), MAX_SHARES[1]), 2),
    }
    if text.stop_words == "english" and text.separator == "none":
        usual["exclude"] = FUNCTION_WORDS
    return VocabularySettings.model_validate(usual | given.model_dump(exclude_unset=True))
