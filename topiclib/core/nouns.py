"""What things are called: pages and users on a site, and words and documents in text."""

from typing import NamedTuple

OWN_IDS = 0.9  # users for each document


class Nouns(NamedTuple):
    page: str = "page"
    view: str = "view"
    user: str = "user"
    document: str = "visit"

    @property
    def is_text(self) -> bool:
        return self.page == "word"

    def among(self, users: int, documents: int) -> "Nouns":
        """In text, a column of users with about one document each holds the documents' own ids."""
        return TEXT if self.is_text and users >= OWN_IDS * documents else self


TEXT = Nouns("word", "word", "document", "document")
AUTHORED = TEXT._replace(user="author")
