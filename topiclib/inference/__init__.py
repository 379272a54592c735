"""The interface that a kind of model implements, and the variational inference that most kinds build on."""
