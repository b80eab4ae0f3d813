"""Models run on texts packed end to end, with no padding."""
