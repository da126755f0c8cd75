"""The two games on handwritten digits."""
