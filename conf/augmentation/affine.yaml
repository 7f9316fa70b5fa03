# A small random turn, shift and zoom of each training image. Suits digits.
defaults:
  - /schema/affine@_here_
  - _self_

degrees: 10
translate: 0.1  # of the image's side
scale: 0.1
