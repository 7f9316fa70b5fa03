# A random mirror image and a shift by whole pixels. Suits photographs.
defaults:
  - /schema/flip_crop@_here_
  - _self_

padding: 4
