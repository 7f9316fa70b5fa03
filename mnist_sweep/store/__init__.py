"""The sweep directory, whose files `docs/format.md` describes."""
