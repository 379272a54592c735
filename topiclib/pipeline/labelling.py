"""The command `label`."""

from topiclib.core.formatting import printable
from topiclib.pipeline.context import Context
from topiclib.storage import model_store
from topiclib.storage.writing import transaction


def label(context: Context, topic: int, text: str) -> str:
    with transaction(context.folder) as write:
        return f"Topic {topic} is now called: {printable(model_store.name_topic(write, topic, text))}"
