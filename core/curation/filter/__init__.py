"""The step that keeps documents by their language, their quality or their fields."""
