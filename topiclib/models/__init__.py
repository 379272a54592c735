"""One package per family of models: compiled kernels, a fit loop for both engines, and an estimator."""
