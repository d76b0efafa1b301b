from dataclasses import replace

import numpy as np
import pytest

import lab
from lab.clouds import DIVERGENCES, flow_steps, shape, w2
from lab.dashboard.flows.race import MOST_MOMENTS, History, Race
from lab.dashboard.flows.scene import RaceSettings, Scene
from lab.errors import InputError
from tests.dashboard.tabs import upload
from tests.stand_in_gpu import CARD, StandInGPU

SMALL = RaceSettings(source="gaussian", target="moons", count=24, bandwidth=0.5, device="cpu")


def raced(steps, settings=SMALL):
    race = Race()
    race.configure(settings)
    for _ in range(steps):
        race.advance()
    race.settle()
    return race


def particles(race, name="kkl"):
    return race.frame.moment.positions[name].particles


@pytest.mark.parametrize("name", DIVERGENCES)
def test_a_lane_is_the_librarys_flow(name):
    race = raced(10)
    result = lab.flow(shape("gaussian", 24), shape("moons", 24, 1), name, 10, 0.5)
    np.testing.assert_allclose(particles(race, name), result.particles)
    values = [moment.positions[name].value for moment in race.frame.moments]
    np.testing.assert_allclose(values, result.values)
    distance = w2(result.particles, result.target)
    assert race.frame.moment.positions[name].w2 == pytest.approx(distance)


def test_a_new_alpha_acts_from_where_the_particles_are_and_on_kkl_alone():
    race = raced(4)
    here = particles(race)
    race.configure(replace(SMALL, alpha=0.3))
    race.advance()
    expected = lab.flow(here, race.frame.moment.scene.target, "kkl", 1, 0.5, alpha=0.3)
    np.testing.assert_allclose(particles(race), expected.particles)
    np.testing.assert_allclose(particles(race, "mmd"), particles(raced(5), "mmd"))


@pytest.mark.parametrize("change", [{"count": 10}, {"count": 60}, {"target": "heart"}])
def test_a_new_count_or_target_keeps_the_particles_places(change):
    race, settings = raced(3), replace(SMALL, **change)
    before = set(map(tuple, particles(race)))
    race.configure(settings)
    assert set(map(tuple, particles(race))) <= before
    target = shape(settings.target, settings.count, 1)
    np.testing.assert_array_equal(race.frame.moment.scene.target, target)
    race.advance()
    assert (race.frame.moment.step, len(np.unique(particles(race), axis=0))) == (4, settings.count)


def test_a_new_source_starts_afresh():
    race = raced(3)
    race.configure(replace(SMALL, source="heart"))
    assert len(race.frame.moments) == 1
    np.testing.assert_array_equal(particles(race), shape("heart", 24))


def test_a_bad_setting_loses_nothing():
    race = raced(3)
    with pytest.raises(InputError, match="alpha"):
        race.configure(replace(SMALL, alpha=2))
    race.configure(SMALL)
    race.advance()
    np.testing.assert_allclose(particles(race), particles(raced(4)))


def test_scrubbing_shows_the_past_with_its_field_and_goes_on_from_it():
    race, past = raced(12), raced(9)
    for each in (race, past):
        each.look(field=True)
    race.show(9)
    race.settle()
    assert race.frame.moment.table().equals(past.frame.moment.table())
    assert race.frame.moment.positions["kkl"].w2 == past.frame.moment.positions["kkl"].w2
    np.testing.assert_allclose(race.frame.arrows["kale"], past.frame.arrows["kale"], atol=1e-3)
    race.advance()
    assert [moment.step for moment in race.frame.moments] == list(range(11))


def test_one_lane_diverges_and_another_goes_on():
    race = raced(30, replace(SMALL, lam=1e-4, optimizer="descent", step_size=0.3))
    positions = race.frame.moment.positions
    assert (positions["kale"].status, positions["mmd"].status) == ("diverged", "running")
    assert "step size below 0.3" in positions["kale"].message


def test_arrows_point_from_a_particle_to_its_target():
    scene = Scene(np.array([[-1.0, 0.0]]), np.array([[1.0, 0.0]]), ("x", "y"), (), None)
    field = scene.arrows(next(flow_steps(scene.source, scene.target, "mmd", bandwidth=1.0)), (0, 1))
    middle = field[np.abs(field[:, :2]).sum(1).argmin()]
    assert middle[2] - middle[0] > 0.05 and middle[3] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(("most_bytes", "most"), [(10**9, MOST_MOMENTS), (50_000, 43)])
def test_a_long_history_is_thinned_evenly(monkeypatch, most_bytes, most):
    monkeypatch.setattr("lab.dashboard.flows.race.MOST_BYTES", most_bytes)
    past, moment = History(), raced(0).frame.moment
    for step in range(20_002):
        past.record(replace(moment, step=step))
        assert len(past.moments) <= most
    steps = [kept.step for kept in past.moments]
    assert steps == [*range(0, 20_001, past.stride), 20_001]
    assert len(steps) > most / 2


def test_uploads_are_matched_by_column_name_and_thinned_with_a_note():
    source = upload("a,b,=c\n" + "".join(f"{i / 7},{i % 3}.5,0.25\n" for i in range(30)))
    target = upload("=c,a,b\n3.5,1.5,2.5\n6.5,4.5,5.5\n")
    race = raced(1, replace(SMALL, source=source, target=target, bandwidth=None))
    scene = race.frame.moment.scene
    assert scene.target.tolist() == [[1.5, 2.5, 3.5], [4.5, 5.5, 6.5]]
    assert "points.csv: A random 24 of the 30 points" in scene.notes[0]
    assert list(race.frame.moment.table()) == ["divergence", "row", "a", "b", "=c"]
    with pytest.raises(InputError, match="source has 3 coordinate"):
        race.configure(replace(SMALL, source=source))


def test_columns_match_whatever_their_case_and_a_shape_takes_a_tables_units():
    source = upload("Easting,Northing\n1000.5,9000.5\n1400.5,9300.5\n")
    target = upload("northing,easting\n9100.5,1100.5\n9200.5,1300.5\n")
    scene = raced(0, replace(SMALL, source=source, target=target)).frame.moment.scene
    assert scene.target[:, 0].tolist() == [1100.5, 1300.5]
    scene = raced(0, replace(SMALL, source=source)).frame.moment.scene
    np.testing.assert_allclose(scene.target.mean(0), [1200.5, 9150.5])


@pytest.mark.parametrize("text", ["x\n0.5\n1.5\n", "x,y,z\n0.5,1.5,1\n1.5,0.5,3\n"])
def test_the_field_is_drawn_in_any_dimension(text):
    source = upload(text)
    race = raced(1, replace(SMALL, source=source, target=upload(text.replace(".5", ".9"))))
    race.look(field=True)
    assert all(len(field) and np.isfinite(field).all() for field in race.frame.arrows.values())


def test_a_refused_upload_is_named_without_a_folder():
    with pytest.raises(InputError, match=r"^\.\._holes\.csv.*has no value"):
        raced(0, replace(SMALL, source=upload("x,y\n1.5,2.5\n3.5,\n", "../holes.csv")))


def test_downloaded_points_keep_their_rows_and_labels_at_any_count():
    source = upload("who,x,y\n" + "".join(f"p{i},{i}.5,{i % 7}.25\n" for i in range(40)))
    race = raced(2, replace(SMALL, source=source, bandwidth=None))
    race.configure(replace(SMALL, source=source, bandwidth=None, count=30))
    table = race.frame.moment.table().query("divergence == 'kale'")
    assert len(table) == 30 and list(table.x) == [row - 0.5 for row in table.row]
    assert list(table.who) == [f"p{row - 1}" for row in table.row]


def test_age_and_income_get_a_scale_each_and_rings_stay_round():
    people = upload("age,income\n25.5,21000\n40.5,55000\n62.5,38000\n")
    assert not Scene.of(replace(SMALL, source=people)).has_equal_axes((0, 1))
    assert Scene.of(RaceSettings()).has_equal_axes((0, 1))


@pytest.mark.parametrize(
    "change", [{}, {"count": 2001}, {"paths": True, "source": "brownian", "target": "waves"}]
)
def test_the_race_goes_on_across_a_change_to_a_stand_in_device(monkeypatch, change):
    settings = replace(SMALL, **change)
    race = raced(1, settings)
    with StandInGPU(monkeypatch) as card:
        race.look(field=True)
        for step, device in ((2, "cuda:0"), (3, "cpu")):
            scene, before = race.frame.moment.scene, race.frame.moment.positions
            card.operations = 0
            race.configure(replace(settings, device=device))
            race.advance()
            assert bool(card.operations) == (device != "cpu")
            for name, now in race.frame.moment.positions.items():
                here, options = before[name].particles, scene.options(name)
                expected = lab.flow(here, scene.target, name, 1, 0.5, **options)
                np.testing.assert_allclose(now.particles, expected.particles, atol=1e-9)
                assert str(now.device) == device
            assert [moment.step for moment in race.frame.moments] == list(range(step + 1))


def test_an_automatic_race_follows_its_size_from_device_to_device(monkeypatch):
    automatic = replace(SMALL, device="auto")
    with StandInGPU(monkeypatch):
        race = raced(1, automatic)
        for count, device in ((499, "cpu"), (500, CARD), (24, "cpu")):
            race.configure(replace(automatic, count=count))
            assert {str(at.device) for at in race.frame.moment.positions.values()} == {str(device)}
    assert race.frame.moment.step == 1


def test_many_points_in_space_take_random_features_up_to_a_limit():
    rows = np.random.default_rng(0).normal(size=(10_001, 3)).round(4)
    many, few = (
        upload("a,b,c\n" + "".join(f"{a},{b},{c}\n" for a, b, c in part))
        for part in (rows, rows[:9])
    )
    settings = replace(SMALL, source=few, target=many, count=2001)
    race = raced(1, settings)
    scene = race.frame.moment.scene
    expected = lab.flow(scene.source, scene.target, "kale", 1, 0.5, features=256)
    np.testing.assert_allclose(particles(race, "kale"), expected.particles)
    with pytest.raises(InputError, match="more than two coordinates, `count` goes up to 10,000"):
        race.configure(replace(settings, count=50_000))


@pytest.mark.gpu
def test_the_race_goes_on_across_a_change_of_device():
    race = raced(3)
    for step, device in ((4, "cuda"), (5, "cpu")):
        here = particles(race)
        race.configure(replace(SMALL, device=device))
        race.advance()
        expected = lab.flow(here, race.frame.moment.scene.target, "kkl", 1, 0.5)
        assert race.frame.moment.step == step
        np.testing.assert_allclose(particles(race), expected.particles, atol=1e-6)
