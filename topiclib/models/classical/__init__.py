"""The classical baselines: PLSA, and LSI, Topic-SCORE and SPOC on a randomized SVD. None knows time."""
