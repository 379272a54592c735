"""What things are called: pages on a site, products in a shop, and words in a text."""

from typing import Literal, NamedTuple

MIN_USERS_PER_DOCUMENT = 0.9  # from here on, the "users" of a text corpus are the documents' own ids


class Nouns(NamedTuple):
    page: str = "page"
    view: str = "view"
    user: str = "user"
    document: str = "visit"

    @property
    def is_text(self) -> bool:
        return self.page == "word"

    @property
    def is_shop(self) -> bool:
        """Whether the rows are a shop's orders."""
        return self.view == ORDERS.view

    @property
    def topic(self) -> str:
        return "topic" if self.is_text else "interest"

    def for_corpus(self, users: int, documents: int) -> "Nouns":
        """The nouns for a corpus of this size. In text, users with one document each are called documents."""
        return TEXT if self.is_text and users >= MIN_USERS_PER_DOCUMENT * documents else self


TEXT = Nouns("word", "word", "document", "document")
AUTHORED = TEXT._replace(user="author")
ORDERS = Nouns("product", "purchase", "customer", "order")

Subject = Literal["pages", "products", "orders"]  # what a table's rows are about, by its columns' names
OF_SUBJECT: dict[Subject, Nouns] = {"pages": Nouns(), "products": Nouns("product"), "orders": ORDERS}
