"""The driver loop, which connects a scheduler to the workers and the store."""
