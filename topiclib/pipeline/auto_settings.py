"""Resolves the settings whose defaults depend on the data: the kind of model, and the pruning of text."""

import datetime as dt

from topiclib.core.nouns import TEXT, Nouns
from topiclib.core.settings import Model, Text, VocabularySettings
from topiclib.corpus.data import CorpusData
from topiclib.pipeline.fitting import Fitter
from topiclib.storage.manifest import FitSettings

# Hardly anybody comes back if the returning users are below both of these.
FEW_RETURNING = 10
FEW_RETURNING_SHARE = 0.01
# Text gets stricter pruning only if it has this many documents and distinct words.
MIN_DOCUMENTS_TO_PRUNE = 500
MIN_WORDS_TO_PRUNE = 1_000
MIN_DOCUMENT_FREQUENCY = 5
# A word's largest share of the documents is this times a document's mean number of distinct words.
MAX_SHARE_PER_WORD = 0.0026
MAX_SHARE_BOUNDS = (0.1, 0.5)
# English function words that Spark's list of stop words lacks.
FUNCTION_WORDS = (
    "across almost along already also although always among amongst another around away became become "
    "becomes besides beyond can could either else enough especially even ever every everything far get "
    "gets got hence hereby herein however indeed instead less let many may might moreover much must "
    "neither never nevertheless often one others otherwise perhaps quite rather several shall since "
    "something sometimes still thereby therefore therein thereof thereto though throughout thus together "
    "toward towards two unless upon us via well whatever whenever whereas whether whose will within "
    "without yet"
)


def resolve(fitter: Fitter, end: dt.date) -> list[str]:
    """Changes the fitter's settings. Returns a sentence on each choice that a user would not expect."""
    settings = fitter.context.settings
    nouns = fitter.write.nouns
    model = settings.model
    vocabulary = settings.vocabulary
    has_default_pruning = nouns.is_text and not {"min_users", "max_share"} <= vocabulary.model_fields_set
    if model.kind != "auto" and not has_default_pruning:
        return []
    corpus = fitter.full_corpus(FitSettings.of(settings), end)
    are_documents = nouns.for_corpus(corpus.size.users, corpus.size.documents) == TEXT
    notes = []
    if model.kind == "auto":
        kind, note = _choose_kind(model, corpus, are_documents, nouns)
        model = model.model_copy(update={"kind": kind})
        if note:
            notes.append(note)
    is_large = corpus.size.documents >= MIN_DOCUMENTS_TO_PRUNE and corpus.n_pages >= MIN_WORDS_TO_PRUNE
    if has_default_pruning and are_documents and is_large:
        vocabulary = _text_pruning(corpus, vocabulary, settings.text)
        notes.append(
            f"It keeps the words that are in at least {vocabulary.min_users} documents, and in at most "
            f"{vocabulary.max_share:.0%} of them (vocabulary.*)."
        )
    resolved = settings.model_copy(update={"model": model, "vocabulary": vocabulary})
    fitter.context = fitter.context.with_settings(resolved)
    return notes


def _choose_kind(model: Model, corpus: CorpusData, are_documents: bool, nouns: Nouns) -> tuple[str, str]:
    """The kind for `model.kind=auto`, and a sentence on why if a user would not expect it."""
    if model.outcomes:
        return "supervised", ""
    if model.links:
        return "relational", ""
    cause = "Each document stands alone" if are_documents else f"Hardly any {nouns.user} comes back"
    if corpus.first_day == corpus.last_day:
        if are_documents:
            return "lda", f"{cause} and all are of one day, so this is LDA (model.kind)."
        return "drift", ""  # on a site's first day nobody has had the chance to come back
    returning = corpus.size.users - corpus.size.one_day_users
    if returning < min(FEW_RETURNING, FEW_RETURNING_SHARE * corpus.size.users):
        return "dtm", f"{cause}, so this is the dynamic topic model, whose topics move (model.kind)."
    return "drift", ""


def _text_pruning(corpus: CorpusData, configured: VocabularySettings, text: Text) -> VocabularySettings:
    """Defaults for pruning text. In longer documents a topical word is in more of them, so the cap rises."""
    share = MAX_SHARE_PER_WORD * corpus.size.non_zeros / corpus.size.documents
    defaults: dict[str, object] = {
        "min_users": MIN_DOCUMENT_FREQUENCY,
        "max_share": round(min(max(share, MAX_SHARE_BOUNDS[0]), MAX_SHARE_BOUNDS[1]), 2),
    }
    if text.stop_words == "english" and text.separator == "none":
        defaults["exclude"] = FUNCTION_WORDS
    return VocabularySettings.model_validate(defaults | configured.model_dump(exclude_unset=True))
