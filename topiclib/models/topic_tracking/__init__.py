"""Iwata's topic tracking model: the prior of each topic and each user is a blend of their own past.

    θ_t ~ Dir(α Σ_s w_s θ̂_s),  φ_t ~ Dir(Σ_s β_s φ̂_s),  where s runs over averages on several time scales

`topics` and `users` have the two filters, whose loops are in `kernels`. `estimator` runs a fit, `factors`
updates it by a day, and `inference` applies it to blocks of users.
"""
