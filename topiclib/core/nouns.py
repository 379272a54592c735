"""What things are called: pages and users on a site, and words and documents in text."""

from typing import NamedTuple

MIN_USERS_PER_DOCUMENT = 0.9  # from here on, the "users" of a text corpus are the documents' own ids


class Nouns(NamedTuple):
    page: str = "page"
    view: str = "view"
    user: str = "user"
    document: str = "visit"

    @property
    def is_text(self) -> bool:
        return self.page == "word"

    def for_corpus(self, users: int, documents: int) -> "Nouns":
        """The nouns for a corpus of this size. In text, users with one document each are called documents."""
        return TEXT if self.is_text and users >= MIN_USERS_PER_DOCUMENT * documents else self


TEXT = Nouns("word", "word", "document", "document")
AUTHORED = TEXT._replace(user="author")
