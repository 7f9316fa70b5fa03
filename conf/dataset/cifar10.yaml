# 50,000 + 10,000 color photographs, by Krizhevsky, Nair and Hinton.
kind: cifar10
