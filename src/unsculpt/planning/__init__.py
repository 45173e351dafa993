"""The jobs, files and figures of a workflow run, derived from the config before any job starts."""
