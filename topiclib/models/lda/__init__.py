"""Latent Dirichlet allocation, with one user's day as the document."""
