"""Pairing clouds: columns by name, and drawings in a table's units."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import lab
from lab.clouds import path_shape, shape
from lab.clouds.columns import match_columns
from lab.clouds.sources import pair_clouds, read_cloud, read_pair
from lab.tables.options import ReadOptions
from lab.tables.points import Points

SURVEY = np.random.default_rng(0).normal([5e5, 4e6], [900, 600], (50, 2))


@pytest.mark.parametrize(
    ("names", "others", "order", "by_position"),
    [
        ("Easting,Northing", "northing,easting", [1, 0], None),
        ("Sepal Length,sepal width", "SEPAL_WIDTH,sepallength", [1, 0], None),
        ("x,X", "X,x", [1, 0], None),
        ("east,north,z", "height,North,East", [2, 1, 0], "z with height."),
        ("a,b", "c,d", [0, 1], "a with c, b with d."),
        ("x0,x1", "x1,x2", [0, 1], "x0 with x1, x1 with x2."),
    ],
)
def test_columns_match_by_name_and_any_others_are_named(names, others, order, by_position):
    note = by_position and f"Columns were paired by position: {by_position}"
    assert match_columns(names.split(","), others.split(",")) == (order, note)


def test_files_and_data_frames_are_matched_alike(tmp_path):
    source = pd.DataFrame(SURVEY, columns=["Easting", "Northing"])
    target = pd.DataFrame(SURVEY[:, ::-1], columns=["northing", "easting"])
    source.to_csv(tmp_path / "a.csv", index=False)
    target.to_csv(tmp_path / "b.csv", index=False)
    pair = read_pair(tmp_path / "a.csv", tmp_path / "b.csv")
    assert (pair.columns, pair.notes) == (("Easting", "Northing"), ())
    np.testing.assert_array_equal(pair.target, SURVEY)
    assert lab.mmd(source, target) < 1e-12
    with pytest.warns(UserWarning, match="by position: Easting with a"):
        assert lab.mmd(source, source.set_axis(["a", "b"], axis=1)) < 1e-12


@pytest.mark.parametrize("drawing", ["rings", "line.png"])
def test_a_drawing_takes_the_tables_centre_and_scale_undistorted(tmp_path, monkeypatch, drawing):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(255 - 255 * np.eye(20, dtype=np.uint8)).save("line.png")
    table, drawn = Points(SURVEY, ("east", "north")), read_cloud(drawing)
    onto, back = pair_clouds(table, drawn), pair_clouds(drawn, table)
    assert onto.columns == back.columns == table.columns
    assert "centre and scale" in onto.notes[0]
    np.testing.assert_array_equal(onto.target, back.source)
    np.testing.assert_allclose(onto.target.mean(0), SURVEY.mean(0))
    assert onto.target.var(0).sum() == pytest.approx(SURVEY.var(0).sum())
    assert np.divide(*(onto.target.std(0) / drawn.values.std(0))) == pytest.approx(1)


def test_columns_in_different_units_each_keep_their_own():
    people = Points(np.random.default_rng(0).normal([40, 5e4], [10, 1e4], (50, 2)), ("age", "pay"))
    placed = pair_clouds(people, read_cloud("heart")).target
    np.testing.assert_allclose(placed.std(0), people.values.std(0), rtol=0.25)


def test_the_blob_stays_small_and_a_single_point_sets_only_the_centre():
    table = Points(SURVEY, ("east", "north"))
    assert pair_clouds(read_cloud("blob"), table).source.std(0).max() < 60
    placed = pair_clouds(Points(SURVEY[:1], table.columns), read_cloud("heart")).target
    np.testing.assert_allclose(placed.std(0), shape("heart").std(0))


def test_clouds_of_different_dimensions_are_refused_by_name():
    with pytest.raises(lab.InputError, match=r"3 coordinate\(s\) \(a, b, c\) and the target has 2"):
        pair_clouds(Points(np.eye(3), ("a", "b", "c")), read_cloud("heart"))


def test_an_array_of_three_axes_is_paths_and_a_named_law_takes_its_size_and_units(tmp_path):
    paths = path_shape("waves", 9, 7, 3) * [1, 100, 1e4] + 5
    np.save(tmp_path / "paths.npy", paths)
    pair = read_pair("brownian", tmp_path / "paths.npy")
    assert len(pair.source) == 9
    np.testing.assert_allclose((pair.decode(pair.target) - paths) / [1, 100, 1e4], 0, atol=1e-5)
    np.testing.assert_allclose(pair.decode(pair.source).std((0, 1)), paths.std((0, 1)), rtol=0.4)
    assert pair.table(pair.source).iloc[8, :2].to_dict() == {"path": 1, "step": 1}


def test_a_history_is_points_until_a_window_cuts_it_into_dated_paths(tmp_path):
    history = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=50), "east": SURVEY[:, 0]})
    history.to_csv(tmp_path / "a.csv", index=False)
    assert read_pair(tmp_path / "a.csv", tmp_path / "a.csv").source.shape == (50, 1)
    pair = read_pair(tmp_path / "a.csv", "waves", window=8)
    assert pair.source.shape == pair.target.shape == (6, 8, 1)
    assert any("48 of 50 rows were cut into 6 paths" in note for note in pair.notes)
    table = pair.table(pair.source)
    assert table.pop("path").tolist() == np.repeat(range(6), 8).tolist()
    pd.testing.assert_frame_equal(table, history[:48], check_dtype=False)


def test_points_with_a_class_label_are_not_taken_for_series(tmp_path):
    frame = pd.DataFrame(SURVEY, columns=["x", "y"]).assign(id=np.repeat(list("abcdefghij"), 5))
    frame.to_csv(tmp_path / "a.csv", index=False)
    assert read_pair(tmp_path / "a.csv", "heart").source.shape == (50, 2)


def test_whole_number_labels_are_named_and_the_advice_keeps_them(tmp_path):
    frame = pd.DataFrame(SURVEY, columns=["x", "y"]).assign(kind=[-1, 1] * 25, code="ring")
    frame.to_csv(file := tmp_path / "a.csv", index=False)
    note = read_pair(file, file).notes[-1]
    assert note.startswith("a.csv:") and "numbers: kind." in note and "--columns 'x,y'" in note
    pair = read_pair(file, file, options=ReadOptions(columns="x,y"))
    pair.write(pair.source + 0.5, tmp_path / "moved.csv")
    assert pair.notes == ()
    moved = frame.assign(x=frame.x + 0.5, y=frame.y + 0.5)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "moved.csv"), moved)


@pytest.mark.parametrize("other", ["heart", "waves"])
def test_a_file_of_huge_values_is_refused_by_name(tmp_path, other):
    pd.DataFrame(1e194 * SURVEY, columns=["x", "y"]).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(lab.InputError, match=r"values of a.csv reach 4e\+200"):
        read_pair(other, tmp_path / "a.csv")
