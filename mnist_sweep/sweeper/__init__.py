"""What to run next, and where."""
