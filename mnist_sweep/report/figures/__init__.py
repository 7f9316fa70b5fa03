"""Figures, one family in each module. None of them uses pyplot or changes its global state."""
