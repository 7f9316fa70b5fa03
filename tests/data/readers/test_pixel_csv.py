import numpy as np
import pandas as pd
import pytest

from mnist_sweep.data.tables import csv_pixels
from tests.data.writers import assert_refused, load_path, write_file, write_rows

PIXELS = np.random.default_rng(0).integers(0, 256, (60, 16))
LABELS = np.arange(60) // 20
NAMES = [f"pixel{index}" for index in range(16)]
TABLE = pd.DataFrame(PIXELS, columns=NAMES)
TABLE.insert(0, "label", LABELS)
TEXT = TABLE.to_csv(index=False, lineterminator="\n")
LINES = TEXT.splitlines()
FRACTIONS = TABLE.assign(**{name: TABLE[name] / 255 for name in NAMES})

VARIANTS = {
    "header": TEXT,
    "no header": TABLE.to_csv(index=False, header=False),
    "label last": TABLE[[*NAMES, "label"]].to_csv(index=False),
    "label last, no header": TABLE[[*NAMES, "label"]].to_csv(index=False, header=False),
    "label in the middle": TABLE[[*NAMES[:5], "label", *NAMES[5:]]].to_csv(index=False),
    "unknown label name": TEXT.replace("label", "sign"),
    "pandas index": TABLE.to_csv(),
    "pandas index, no header": TABLE.to_csv(header=False),
    "pandas numbered header": TABLE.set_axis(range(17), axis=1).to_csv(),
    "R row names": TABLE.to_csv(index_label=False),
    "alphabetical columns": TABLE.sort_index(axis=1).to_csv(index=False),
    "extra column": TABLE.assign(writer="Ada").to_csv(index=False),
    "fractions": FRACTIONS.to_csv(index=False),
    "semicolons and decimal commas": FRACTIONS.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRACTIONS.to_csv(index=False, decimal=","),
    "tabs": TEXT.replace(",", "\t"),
    "savetxt": "# " + TABLE.astype(float).to_csv(index=False, sep=" ", float_format="%.6e"),
    "spaces after commas": TEXT.replace(",", ", "),
    "all quoted": TABLE.to_csv(index=False, quoting=1),
    "byte order mark and CRLF": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "title row": f"Digits, 2024\n\n{TEXT}",
    "padded title, no header": "\n".join(["Digits" + "," * 16, *LINES[1:]]),
    "Excel's sep line": "sep=;\n" + TEXT.replace(",", ";"),
    "empty rows": "\n".join([*LINES[:9], "", "," * 16, "  ", *LINES[9:], "," * 16]),
    "trailing delimiter": TEXT.replace("\n", ",\n"),
    "repeated header": "\n".join([*LINES[:30], LINES[0], *LINES[30:]]),
}


@pytest.fixture(autouse=True)
def use_several_batches(monkeypatch):
    monkeypatch.setattr(csv_pixels, "_BATCH_CELL_COUNT", 400)


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_gives_the_same_images_and_labels(variant, tmp_path):
    data = load_path(write_file(tmp_path / "digits.csv.gz", VARIANTS[variant]))
    assert (data.name, data.classes) == ("digits", ("0", "1", "2"))
    np.testing.assert_array_equal(data.images, PIXELS.reshape(60, 1, 4, 4))
    np.testing.assert_array_equal(data.labels, LABELS)


def test_labels_may_be_text(tmp_path):
    table = TABLE.assign(label=np.array(["A", "a", "one, two"])[LABELS])
    data = load_path(write_file(tmp_path / "a.csv", table.to_csv(index=False, header=False)))
    assert (data.classes, data.labels.tolist()) == (("A", "a", "one, two"), LABELS.tolist())


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(("columns", "test_count"), [(TABLE.columns, 5), (NAMES, 0)])
def test_a_test_file_is_used_if_it_has_labels(columns, test_count, header, tmp_path):
    write_file(tmp_path / "sample_submission.csv", "ImageId,Label\n1,0\n")
    TABLE[:55].to_csv(tmp_path / "train.csv", index=False, header=header)
    TABLE[55:][columns].to_csv(tmp_path / "test.csv", index=False, header=header)
    for path in tmp_path, tmp_path / "train.csv":
        data = load_path(path)
        assert (data.test_count, data.labels.tolist()) == (test_count, [*LABELS[: 55 + test_count]])


def test_a_split_column_assigns_the_rows(tmp_path):
    TABLE.assign(split=["test", "train", "train"] * 20).to_csv(tmp_path / "a.csv", index=False)
    data = load_path(tmp_path / "a.csv")
    np.testing.assert_array_equal(data.images[-data.test_count :].reshape(20, 16), PIXELS[::3])


def test_a_label_that_resembles_a_pixel_needs_label_column(tmp_path):
    rows = np.column_stack([PIXELS % 2, LABELS % 2])
    path = write_rows(tmp_path / "binary.csv", rows)
    assert_refused(path, "set dataset.label_column=first or dataset.label_column=last")
    assert load_path(path, label_column="last").labels.tolist() == (LABELS % 2).tolist()


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((2, 6), [[[0, 1], [6, 7]]]),
        ((2, 2, 3), [[[0, 3], [6, 9]]]),
        ((3, 2, 2), [[[0, 1], [2, 3]]]),
    ],
)
def test_a_row_that_is_no_square_needs_a_shape(shape, expected, tmp_path):
    rows = [[name, *range(offset, offset + 12)] for name, offset in [("a", 100), ("b", 200)]]
    path = write_rows(tmp_path / "wide.csv", rows)
    assert_refused(
        path, "12 pixel values in a row, which is not a square number; set dataset.shape"
    )
    assert (load_path(path, shape=shape).images[0, :1, :, :2] - 100).tolist() == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1," + "7," * 15, "line 41, column pixel15: '' is not a pixel value"),
        ("1,#DIV/0!" + ",7" * 15, "line 41, column pixel0: '#DIV/0!' is not a pixel value"),
        ("1,2555" + ",7" * 15, "line 41, column pixel0: '2555' is not a pixel value"),
        ("1,nan" + ",7" * 15, "line 41, column pixel0: 'nan' is not a pixel value"),
        ("1" + ",7" * 15, "line 41: has 16 columns; expected 17"),
        ("1" + ",7" * 17, "line 41: has 18 columns; expected 17"),
        (",7" * 16, "line 41: the label '' is missing"),
        ("1.5" + ",7" * 16, "line 41: the label '1.5' is not an integer"),
        ("Mean" + ",7" * 16, "line 41: the label 'Mean' does not look like a class"),
    ],
)
def test_an_invalid_row_is_refused_with_its_line(line, message, tmp_path):
    path = write_file(tmp_path / "a.csv", "\n".join([*LINES[:40], line, *LINES[40:]]))
    assert_refused(path, message)


def test_a_class_of_one_image_is_reported(tmp_path, capsys):
    load_path(write_file(tmp_path / "a.csv", f"{TEXT}22{',7' * 16}"))
    assert "The class '22' has only 1 training image" in capsys.readouterr().err


def test_text_that_is_not_utf_8_is_refused(tmp_path):
    assert_refused(write_file(tmp_path / "a.csv", TEXT.encode("utf-16")), "save it as CSV UTF-8")
