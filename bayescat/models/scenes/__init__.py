"""Models of stimuli with many features, such as scenes (Ehrlich & Collins)."""
