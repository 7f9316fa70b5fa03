"""User code: reads its source files, and imports it from the stored copy."""
