"""Turns the files that labs have into checked columns."""
