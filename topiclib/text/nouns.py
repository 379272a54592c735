"""What things are called: pages and users on a site, and words and documents in text."""

from typing import NamedTuple


class Nouns(NamedTuple):
    page: str = "page"
    view: str = "view"
    user: str = "user"
    document: str = "visit"

    @property
    def is_text(self) -> bool:
        return self.page == "word"


TEXT = Nouns("word", "word", "document", "document")
AUTHORED = TEXT._replace(user="author")
