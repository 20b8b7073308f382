"""A fitted model: its summaries, contrasts, diagnosis and file."""
