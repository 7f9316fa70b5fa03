# RMSprop, as in torch.optim.RMSprop.
kind: rmsprop
lr: 0.001
alpha: 0.99
momentum: 0.0
eps: 1.0e-8
weight_decay: 0.0
