"""Made-up visitors and logs, drawn from a model whose parameters are known."""
