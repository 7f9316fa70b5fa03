"""An operation for each kind of layer."""
