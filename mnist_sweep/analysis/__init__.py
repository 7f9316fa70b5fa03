"""Results in, statistics out. Nothing here draws or prints."""
