"""Data sets as uint8 arrays in memory."""
