# 0 derives it from the number of candidates. Optuna's default, 50, exceeds most budgets.
population_size: 0
