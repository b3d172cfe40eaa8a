"""Programs: Python that a model or a user wrote, run in a sandbox whose only way out is the functions here."""
