"""Index files, bundle files and the cache."""
