# Your images: one directory for each class, optionally under train/, val/ and test/.
defaults:
  - /schema/folder@_here_
  - _self_

path: null
size: null  # resize every image to size x size
