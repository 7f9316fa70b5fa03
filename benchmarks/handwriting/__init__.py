"""How well `predict` reads synthetic drawings and photographs of digits."""
