# Your data, in any format that docs/data.md lists. `dataset.path=PATH` alone selects this option.
kind: path
path: null
size: null  # resize every image to size x size
merge_validation: false  # treat supplied validation images as training images

# Only for ambiguous data; the error message names the key to set.
format: null
label_column: null
image_column: null
shape: null
transpose: null
merge_subdirectories: false
