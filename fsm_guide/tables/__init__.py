"""What is stored of an index: the layouts of its code and its pools, and their validation."""
