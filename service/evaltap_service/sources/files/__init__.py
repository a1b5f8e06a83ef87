"""Log files as a source, through growth, rotation and compression."""
