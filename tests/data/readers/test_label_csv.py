import numpy as np
import pytest

from tests.data.writers import IMAGES, assert_refused, encode_image, load_path, write_file

VARIANTS = {
    "header": "file,label\n0.png,cat\n1.png,dog\n2.png,cat",
    "no header": "0.png,cat\n1.png,dog\n2.png,cat",
    "label first": "cat,0.png\ndog,1.png\ncat,2.png",
    "no suffix": "id,breed\n0,cat\n1,dog\n2,cat",
    "relative paths": "images/a/0.png,cat\n./images/b/1.png,dog\na\\2.png,cat",
    "another machine's paths": "C:\\data\\a\\0.png,cat\n/data/b/1.png,dog\n../a/2.png,cat",
    "pandas index": ",file,kind\n0,0.png,cat\n1,1.png,dog\n2,2.png,cat",
    "extra columns": "file,width,Class\n0.png,5,cat\n1.png,5,dog\n2.png,5,cat",
    "spreadsheet": "\ufeffPets;\r\n;\r\nfile;label\r\n0.PNG; cat \r\n;\r\n1.png;dog\r\n2.png;cat",
}


@pytest.fixture
def root(tmp_path):
    for index, directory in enumerate("aba"):
        write_file(tmp_path / f"images/{directory}/{index}.png", encode_image(IMAGES[index]))
    return tmp_path


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_gives_the_same_images_and_labels(variant, root):
    for path in write_file(root / "labels.csv", VARIANTS[variant]), root:
        data = load_path(path)
        assert (data.classes, data.labels.tolist()) == (("cat", "dog"), [0, 1, 0])
        np.testing.assert_array_equal(data.images[:, 0], IMAGES[:3])


def test_numeric_labels_are_not_taken_for_file_names(root):
    data = load_path(write_file(root / "labels.csv", "1,0\n0,1\n1,2"))
    assert data.labels.tolist() == [1, 0, 1]
    np.testing.assert_array_equal(data.images[:, 0], IMAGES[:3])


def test_a_split_column_assigns_the_rows(root):
    text = "file,kind,split\n0.png,cat,test\n1.png,dog,train\n2.png,cat,train"
    data = load_path(write_file(root / "labels.csv", text))
    assert (data.labels.tolist(), data.test_count) == ([1, 0, 0], 1)


def test_label_column_selects_among_several(root):
    path = write_file(root / "labels.csv", "file,kind,age\n0.png,cat,1\n1.png,dog,2")
    assert_refused(path, "columns kind, age; set dataset.label_column")
    assert load_path(path, label_column="age").classes == ("1", "2")
    assert_refused(path, "did you mean kind?", label_column="kinds")


def test_a_name_that_two_images_have_is_refused(root):
    write_file(root / "images/b/0.png", encode_image(IMAGES[5]))
    path = write_file(root / "labels.csv", VARIANTS["header"])
    assert_refused(path, "line 2: '0.png' matches both")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("9.png,cat\n1.png,dog", "line 1: there is no image '9.png'"),
        ("b/0.png,cat\n1.png,dog", "line 1: there is no image 'b/0.png'"),
        ("0.png,cat\n1.png,\n2.png,dog", "line 2: the label '' is missing"),
        ("0.png,cat\n1.png,dog\n2.png,Cat", "line 3: the label 'Cat' is also spelled 'cat'"),
        ("0.png,cat\n1.png,dog\n0.png,dog", "has a different label in an earlier row"),
        ("name,city\nAda,London", "has neither rows of pixels nor names of images"),
    ],
)
def test_an_invalid_row_is_refused(text, message, root):
    assert_refused(write_file(root / "labels.csv", text), message)
