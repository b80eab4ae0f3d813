"""The step that cuts repeated passages."""
