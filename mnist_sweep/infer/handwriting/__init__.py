"""Turns a drawing or a photograph of a digit into an image like those of MNIST."""
