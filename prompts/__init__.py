"""The templates, and the description of an output that they show."""
