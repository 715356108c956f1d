"""What training on constrained samples needs. Only `softmax.py` imports torch."""
