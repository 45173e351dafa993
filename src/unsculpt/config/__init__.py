"""The schema of the workflow's config."""
