# Successive halving, unless the candidates have different learning rate schedules.
defaults:
  - halving
