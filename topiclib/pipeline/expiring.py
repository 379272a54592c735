"""The step that takes what retention has dropped out of earlier models, the report and MLflow's files."""

from topiclib.core.errors import TopiclibError
from topiclib.pipeline.fitting import Fitter
from topiclib.storage.manifest import StoredModel
from topiclib.storage.model_expiry import ModelExpiry
from topiclib.tracking import expiry, runs, work


def expire(fitter: Fitter, after_fit: bool) -> None:
    """The model keeps expired users until its next fit, and so does all else that has any day left."""
    write = fitter.write
    folder = fitter.context.mlflow.own_artifacts
    if not write.manifest.dropped_to:
        return
    expiry.drop_past_runs(write, folder)
    if not after_fit:
        return
    expiry.drop_expired_users(write, folder, fitter.session)
    work.tidy(write)  # a champion that has just been replaced need not be written anew
    rewritten = ModelExpiry(write, fitter.session).from_earlier_models()
    write.append()  # a second `commit` would delete files under a reader who began before this command
    for stored in rewritten:
        if stored.pinned:
            _follow_move(fitter, stored)


def _follow_move(fitter: Fitter, stored: StoredModel) -> None:
    store = fitter.context.mlflow
    if not (store.exists and (receipt := work.receipt_of_model(fitter.write, stored.id))):
        return
    try:
        with store.failing_as("the tags of an earlier run in {} point to files that retention has moved: {}"):
            runs.follow_move(store.client, store.client.get_run(receipt.run), fitter.write)
    except TopiclibError as error:
        fitter.context.stages.say(f"warning: {error}")
