import pyarrow as pa
import pyarrow.parquet as pq

from tests.data.writers import (
    IMAGES,
    LABELS,
    assert_refused,
    encode_image,
    load_path,
    write_parquet,
)

ENCODED_IMAGES = [encode_image(image) for image in IMAGES]


def test_class_names_and_their_order_come_from_the_metadata(tmp_path):
    write_parquet(tmp_path, names=["zebra", "ant", "moth"])
    data = load_path(tmp_path)
    assert (data.classes, data.labels.tolist()) == (("zebra", "ant", "moth"), LABELS.tolist())


def test_several_label_columns_need_a_choice(tmp_path):
    columns = {"img": ENCODED_IMAGES, "fine_label": LABELS, "coarse_label": LABELS % 2}
    pq.write_table(pa.table(columns), tmp_path / "train.parquet")
    assert_refused(tmp_path, "columns fine_label, coarse_label; set dataset.label_column")
    assert load_path(tmp_path, label_column="coarse_label").classes == ("0", "1")


def test_a_test_split_with_hidden_labels_is_left_out(tmp_path):
    for name, labels in ("train", LABELS), ("test", LABELS * 0 - 1):
        table = pa.table({"image": ENCODED_IMAGES, "label": labels})
        pq.write_table(table, tmp_path / f"{name}.parquet")
    data = load_path(tmp_path / "train.parquet")
    assert (data.test_count, len(data.labels)) == (0, 12)


def test_a_null_label_is_refused_with_its_row(tmp_path):
    table = pa.table({"image": ENCODED_IMAGES[:3], "label": [0, 1, None]})
    pq.write_table(table, tmp_path / "train.parquet")
    assert_refused(tmp_path, "row 2: label=None is no class")


def test_two_configurations_are_not_concatenated(tmp_path):
    write_parquet(tmp_path / "small")
    write_parquet(tmp_path / "large")
    assert_refused(tmp_path, "are not shards of one table")
