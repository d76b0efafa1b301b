"""What the Flows tab shows must follow from what its controls say."""

import re

import numpy as np
import pytest

from lab.clouds import flow_steps, shape
from lab.dashboard.flows.tab import FlowsTab
from lab.dashboard.transfers import READING_LABELS
from lab.dashboard.widgets import device_menu
from lab.datasets import stock_sample_path
from lab.devices import device_name, resolve_device
from lab.tables.options import option
from tests.dashboard.tabs import cpu, settled, upload
from tests.stand_in_gpu import StandInGPU

AMBIGUOUS = 'a,b\n"37,808","6,456"\n"12,100","7,001"\n'


@pytest.fixture
def tab():
    tab = FlowsTab(cpu(), "100px")
    settled(tab, count=20)
    return tab


def stepped(tab, steps):
    for _ in range(steps):
        tab.start(once=True)
        tab.worker.join()
    return settled(tab)


def drawn(tab, layer):
    return np.frombuffer(getattr(tab.arenas["kkl"], layer)).reshape(-1, 2)


def test_a_refusal_stands_until_it_is_mended_and_hides_the_old_run(tab):
    stepped(tab, 2)
    before = drawn(tab, "particles")
    tab.target.receive(upload("a,b,c\n1.5,2.5,3.5\n2.5,1.5,0.5\n"))
    refused = settled(tab)
    tab.field.active = True
    assert stepped(tab, 1) == refused and "the target has 3" in refused[1]
    assert not (len(drawn(tab, "particles")) or tab.points_download.ticket)

    assert settled(tab, target="rings") == ("Paused at step 2.", "")
    np.testing.assert_array_equal(drawn(tab, "particles"), before)
    assert len(drawn(tab, "arrows"))


def test_settings_chosen_while_looking_back_are_checked_and_drawn(tab):
    stepped(tab, 3)
    tab.timeline.widget.value = 1
    assert settled(tab)[0].startswith("Step 1 of 3")
    assert settled(tab, count=50_001)[1] == "“Particles” must be from 2 to 50,000."
    settled(tab, count=30)
    assert settled(tab, target="heart") == ("Paused at step 1.", "")
    np.testing.assert_array_equal(drawn(tab, "target"), shape("heart", 30, 1))
    assert len(drawn(tab, "particles")) == 30
    tab.timeline.widget.value = 0
    settled(tab)
    assert "20 particles and the target rings" in tab.notes.text


def test_two_changes_at_once_lose_no_step(tab):
    stepped(tab, 3)
    settled(tab, count=50_001, target="moons")
    assert settled(tab, count=12) == ("Paused at step 3.", "")
    settled(tab, target="heart")
    tab.timeline.widget.value = 2
    settled(tab)
    assert stepped(tab, 1) == ("Paused at step 3.", "")
    assert [len(moment.scene.source) for moment in tab.job.frame.moments] == [20, 20, 12, 12]


def test_a_number_that_is_being_typed_is_left_alone(tab):
    box = tab.controls["count"].widget
    box.value_input = "3"
    tab.source.receive(upload("x,y\n0.5,1.5\n1.5,0.5\n"))
    settled(tab)
    assert box.value == "20"
    settled(tab, count=30)
    assert box.value == "2"


def test_a_model_in_place_of_a_table_is_told_where_it_goes(tab):
    tab.source.receive(upload(bytes(range(256)), "model.safetensors"))
    assert "is a model. Upload it under Model" in settled(tab)[1]


def test_particles_says_how_many_move(tab):
    settled(tab, count=60)
    tab.source.receive(upload("x,y\n" + "".join(f"{i}.5,{i % 7}.5\n" for i in range(50))))
    settled(tab)
    assert (tab.controls["count"].widget.value, len(drawn(tab, "particles"))) == ("50", 50)
    settled(tab, source="blob")
    assert (tab.controls["count"].widget.value, len(drawn(tab, "particles"))) == ("60", 60)


def test_the_page_says_what_is_estimated_and_only_then(tab):
    def words():
        return tab.notes.text, tab.readings["kkl"].text, tab.distances_are.text

    assert not re.search("estimate|≈|mesh", " ".join(words()))
    settled(tab, count=2001)
    note, reading, caption = words()
    assert "on a mesh" in note and reading.startswith("W2 ≈ 0.") and "estimate" in caption


def test_the_device_is_automatic_beside_a_gpu_and_the_page_names_the_one_in_use(monkeypatch):
    StandInGPU(monkeypatch)
    tab = FlowsTab(menu := device_menu(), "100px")
    settled(tab, count=20)
    assert list(menu.choices.values()) == ["auto", "cuda:0", "cpu"]
    assert tab.notes.text == f"Computed on {device_name(resolve_device('cpu'))}."


def test_a_divergence_is_dated_by_the_races_steps(tab):
    stepped(tab, 5)
    settled(tab, optimizer="Descent", step_size=1e6)
    status, alert = stepped(tab, 1)
    assert status.startswith("Diverged after step 5.")
    assert re.findall(r"at step (\d+)", alert) == ["6"] * 3


def test_paths_race_onto_a_built_in_law_as_the_librarys_flow(tab):
    settled(tab, paths="Paths", count=8, window=6)
    assert stepped(tab, 2) == ("Paused at step 2.", "")
    scene, flowed = tab.job.frame.moment.scene, drawn(tab, "particles").reshape(8, 6, 2)
    steps = flow_steps(scene.source, scene.target, "kkl")
    expected = [next(steps) for _ in range(3)][-1].particles
    np.testing.assert_allclose(flowed[..., 1], expected[..., 0])
    assert flowed[0, :, 0].tolist() == list(range(6))
    tab.across.widget.value = "y"
    settled(tab)
    np.testing.assert_allclose(drawn(tab, "particles"), expected.flip(-1).reshape(-1, 2))
    assert settled(tab, paths="Points") == ("Ready. Press Start.", "")
    assert (tab.target.asked, tab.across.widget.value, tab.up.widget.value) == ("rings", "x", "y")


def test_uploaded_series_keep_their_names_and_times(tab):
    rows = [f"s{s},2020-01-0{t + 1},{100 * s + t}.5\n" for s in range(12) for t in range(6)]
    tab.source.receive(upload("shop,day,sales\n" + "".join(rows)))
    assert settled(tab, paths="Paths", count=5) == ("Ready. Press Start.", "")
    table = tab.job.frame.moment.table()
    assert list(table) == ["divergence", "shop", "day", "sales"] and len(table) == 3 * 5 * 6
    np.testing.assert_allclose(
        table.sales, 100 * table.shop.str[1:].astype(int) + table.day.dt.day - 0.5
    )
    assert "points.csv: A random 5 of the 12 paths" in tab.notes.text


def test_paths_are_drawn_and_downloaded_in_the_tables_units_and_within_its_rules(tab):
    tab.target.receive(upload(stock_sample_path().read_bytes(), "stocks.csv"))
    settled(tab, paths="Paths", count=8)
    tab.up.widget.value = "Low"
    assert stepped(tab, 2) == ("Paused at step 2.", "")
    table = tab.job.frame.moment.table()
    assert (table.High >= table.Low).all() and (table.Low > 0).all()
    assert drawn(tab, "particles")[:, 1].tolist() == table.query("divergence == 'kkl'").Low.tolist()


def test_an_ambiguous_number_is_settled_on_the_page_for_that_file_alone(tab):
    tab.target.receive(upload(AMBIGUOUS))
    assert "“Decimal mark”" in settled(tab)[1] and tab.target.form.needed
    tab.target.reread(decimal="Point")
    assert settled(tab)[1] == "" and drawn(tab, "target")[0].tolist() == [37808, 6456]
    tab.target.receive(upload(AMBIGUOUS))
    assert "“Decimal mark”" in settled(tab)[1]


@pytest.mark.parametrize("keyword", READING_LABELS)
def test_a_reading_option_is_named_by_its_control(keyword):
    reword, label = FlowsTab(cpu(), "100px").reword, READING_LABELS[keyword]
    assert reword(f"Set {option(keyword)}.") == f"Set “{label}”."
    assert reword(f"{option(keyword, 'a')} or {option(keyword, 'b')}").count(f"“{label}” = '") == 2


@pytest.mark.parametrize(
    ("name", "text"), [("bandwidth", "1e-200"), ("bandwidth", "-1"), ("alpha", "2"), ("lam", "0")]
)
def test_a_bad_number_is_named_by_its_control(tab, name, text):
    alert = settled(tab, **{name: text})[1]
    assert f"“{tab.controls[name].label}”" in alert and "`" not in alert and "Error" not in alert


@pytest.mark.parametrize("name", ["scan.pdf", "IMG_0042.HEIC", "logo.svg"])
def test_a_file_of_another_format_is_told_which_work(tab, name):
    tab.target.receive(upload(b"%PDF-1.7\n", name))
    assert re.search(f"{name} .*CSV.*png", settled(tab)[1])
