"""Task records, their validation, the built-in distributions and task files."""
