# Muon for weight matrices and filters, and AdamW for biases and norms, at one learning rate.
kind: muon
lr: 0.003
momentum: 0.95
ns_steps: 5  # Newton-Schulz iterations
weight_decay: 0.01
