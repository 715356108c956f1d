"""The kernels that run while a model decodes."""
