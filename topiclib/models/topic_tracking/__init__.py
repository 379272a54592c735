"""Iwata's topic tracking model: the prior of each topic and each user is a blend of their own past."""
