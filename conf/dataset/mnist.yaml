# 60,000 + 10,000 handwritten digits, by LeCun, Cortes and Burges.
kind: mnist
