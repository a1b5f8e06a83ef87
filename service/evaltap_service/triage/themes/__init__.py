"""Group failures into themes, by their reasons and conversations."""
