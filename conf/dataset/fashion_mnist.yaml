# 60,000 + 10,000 images of clothes, by Xiao, Rasul and Vollgraf.
kind: fashion_mnist
