"""Where each kind of model lives. A line here gives it to the settings, the commands and the package."""

HOMES = {
    "drift": "topiclib.models.drift.estimator:DriftModel",
    "hypergraph": "topiclib.models.hypergraph.estimator:HypergraphModel",
    "lda": "topiclib.models.lda.estimator:LDA",
    "plsa": "topiclib.models.classical.plsa:PLSA",
    "lsi": "topiclib.models.classical.lsi:LSI",
    "topic-score": "topiclib.models.classical.topic_score:TopicSCORE",
    "spoc": "topiclib.models.classical.spoc:SPOC",
}
