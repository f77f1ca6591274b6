"""The user's functions, and other libraries' pipelines, on the loader's threads."""
