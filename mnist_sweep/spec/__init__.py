"""Frozen dataclasses that describe one trial. They refuse a bad value when they are built."""
