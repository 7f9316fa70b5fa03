"""One directory of images for each class, optionally inside `train/`, `val/` and `test/`."""

from pathlib import Path

import numpy as np

from mnist_sweep.data.files import (
    SPLIT_PATTERN,
    get_split_name,
    list_entries,
    list_subdirectories,
    walk_files,
)
from mnist_sweep.data.image_files import find_images, has_image_suffix
from mnist_sweep.data.readers.base import RawSplit
from mnist_sweep.messages import UserError, format_count
from mnist_sweep.spec.dataset import ReaderSpec


class ImageDirectoryReader:
    name = "folder"
    description = "image directory"

    def can_read(self, path: Path) -> bool:
        return path.is_dir() and any(has_image_suffix(entry.name) for entry in walk_files(path))

    def read_splits(self, path: Path, spec: ReaderSpec) -> dict[str, RawSplit]:
        if not path.is_dir():
            raise UserError(f"{path}: not a directory; dataset.path alone detects a file's format")
        directories = _find_split_directories(_skip_wrappers(path))
        return {name: _read_split(name, directories[name], spec) for name in directories}


def _skip_wrappers(directory: Path) -> Path:
    """Descend while the only subdirectory has subdirectories itself, as archives often have it."""
    subdirectories = list_subdirectories(directory)
    if len(subdirectories) != 1 or not list_subdirectories(subdirectories[0]):
        return directory
    is_split = SPLIT_PATTERN.fullmatch(subdirectories[0].name)
    if is_split and subdirectories[0].name != directory.name:
        return directory
    return _skip_wrappers(subdirectories[0])


def _find_split_directories(root: Path) -> dict[str, Path]:
    directories = list_subdirectories(root)
    named = [directory for directory in directories if SPLIT_PATTERN.fullmatch(directory.name)]
    if all(get_split_name(x.name) and list_subdirectories(x) for x in directories):
        named = directories  # such as `seg_train/` and `seg_test/`
    if not named or (named != directories and not any(map(list_subdirectories, named))):
        return {"train": root}  # beside `bus/` and `car/`, a `train/` of images is a class
    splits: dict[str, Path] = {}
    for directory in directories:
        split_name = get_split_name(directory.name)
        if directory not in named or split_name is None or split_name in splits:
            raise UserError(f"{directory}: expected only train/, val/ and test/ here, once each")
        splits[split_name] = directory
    return splits


def _read_split(split_name: str, directory: Path, spec: ReaderSpec) -> RawSplit:
    if split_name == "train" or (directory / directory.name).is_dir():
        directory = _skip_wrappers(directory)
    class_directories = list_subdirectories(directory)
    loose_files = _list_own_images(directory)
    if not class_directories:
        return RawSplit(str(directory), loose_files, None)
    files, labels = [], []
    for label, class_directory in enumerate(class_directories):
        if not spec.merge_subdirectories:
            _check_nesting(class_directory)
        class_files = find_images(class_directory)
        if split_name == "train" and not class_files:
            raise UserError(f"{class_directory}: has no images; add some or delete the directory")
        files += class_files
        labels += [label] * len(class_files)
    notices = []
    if loose_files:
        count = format_count(len(loose_files), "image")
        notices.append(f"{count} in no class directory left out, such as {loose_files[0]}.")
    classes = [class_directory.name for class_directory in class_directories]
    return RawSplit(str(directory), files, np.array(labels), classes, notices=notices)


def _list_own_images(directory: Path) -> list[Path]:
    return [Path(entry) for entry in list_entries(directory) if has_image_suffix(entry.name)]


def _check_nesting(class_directory: Path) -> None:
    """Refuse a class directory that looks like a data set, with class directories of its own."""
    directory = _skip_wrappers(class_directory)
    subdirectories = list_subdirectories(directory)
    if len(subdirectories) > max(len(_list_own_images(directory)), 1):
        first, second = (subdirectory.name for subdirectory in subdirectories[:2])
        raise UserError(
            f"{directory}: has directories ({first}/, {second}/) in place of images. If these are "
            f"the classes, set dataset.path={directory}; if {class_directory.name} is one class, "
            "set dataset.merge_subdirectories=true"
        )
