"""Networks as `nn.Module`, and their initial weights."""
