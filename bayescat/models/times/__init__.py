"""Models that give reaction times to any learner."""
