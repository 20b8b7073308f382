"""Models of learning which category a stimulus belongs to."""
