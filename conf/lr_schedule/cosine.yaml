# From lr down to zero along half a cosine wave.
kind: cosine
