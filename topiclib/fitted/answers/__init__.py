"""Answers about users and pages, from a fitted model's tables. Each is computed where those lie."""
