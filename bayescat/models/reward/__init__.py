"""Models of learning which action pays."""
