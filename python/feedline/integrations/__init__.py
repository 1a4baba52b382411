"""What feedline knows of the frameworks. None is imported until it is needed."""
