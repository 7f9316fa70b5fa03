"""Uses a trained network: on new images, layer by layer, and outside this package."""
