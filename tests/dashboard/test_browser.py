"""The dashboard as a visitor meets it: headless Chromium against a real `panel serve`."""

import base64
import io
import re
import signal

import numpy as np
import pandas as pd
import psutil
import pytest
from PIL import Image

import lab
from lab.dashboard.training.run import model_file
from lab.dashboard.transfers import MAX_BYTES
from tests.dashboard.harness import PATIENCE, Visitor, model, served, tunnel, until
from tests.dashboard.test_what_if import SHOP

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=console.error(1)>"


def shown_step(visitor):
    return int(visitor.sees("Paused at step").split()[3].rstrip("."))


def test_the_race_runs_pauses_steps_scrubs_and_resets(visitor, tmp_path):
    source = visitor.points("kkl")
    visitor.press("Start")
    visitor.waits_for("w2", "data.step.at(-1) >= 16")
    visitor.press("Pause")
    step = shown_step(visitor)
    for name in ("kkl", "kale", "mmd"):
        distances = visitor.column("w2", name)
        assert distances[-1] < distances[0] / 3
        assert np.ptp(visitor.points(name)[:, 1]) > 1.5

    points = pd.read_csv(visitor.download("Download points", tmp_path / "points.csv"))
    held = visitor.points("kale")[:, 0].tolist()
    assert points.query("divergence == 'kale'").x.tolist() == pytest.approx(held)
    visitor.press("Velocity field")
    visitor.waits_for_points("mmd", "arrows", "xy.length > 100")
    assert (shown_step(visitor), visitor.points("kale")[:, 0].tolist()) == (step, held)

    visitor.press("Step")
    visitor.sees(f"Paused at step {step + 1}.")
    visitor.page.get_by_role("slider").press("Home")
    visitor.sees(f"Step 0 of {step + 1}.")
    np.testing.assert_array_equal(visitor.points("kkl"), source)
    visitor.press("Reset")
    visitor.sees("Ready.")
    assert visitor.column("value", "step") == [0]


def test_fifty_thousand_particles_are_painted_where_their_target_is(visitor):
    def inked(layer, colour):
        """The box of the pixels of about this colour."""
        png = base64.b64decode(visitor.picture("MMD", layer).partition(",")[2])
        pixels = np.asarray(Image.open(io.BytesIO(png)), int)
        found = np.argwhere((np.abs(pixels[..., :3] - colour).max(2) < 4) & (pixels[..., 3] > 200))
        return np.quantile(found, [0.005, 0.995], axis=0) if len(found) > 1000 else np.nan

    visitor.control("Source").select_option("rings")
    visitor.enter("Particles", 50_000)
    visitor.sees("W2 is an estimate")
    visitor.waits_for_points("mmd", "particles", "xy.length == 100000")
    until(lambda: np.abs(inked(1, (213, 94, 0)) - inked(0, (213, 218, 224))).max() <= 3)


def test_uploads_and_mistakes_leave_the_race_usable(visitor):
    visitor.upload("target", f"{MARKUP}.png", b"no picture")
    assert visitor.sees("cannot be read as a picture").startswith(MARKUP)
    visitor.upload("target", "huge.csv", bytes(MAX_BYTES + 1))
    visitor.sees("huge.csv is larger than 15 MB")

    visitor.upload("target", "thousands.csv", b'x,y\n"37,808","6,456"\n"12,100","7,001"\n')
    visitor.control("Decimal mark").select_option("Point")
    visitor.waits_for_points("kkl", "target", "xy[0] == 37808")

    visitor.upload("source", f"{MARKUP}.csv", b"x,y\n0.5,0.25\n-0.5,0.125\n0.0,0.75\n")
    visitor.waits_for_points("kkl", "particles", "xy.length == 6")
    np.testing.assert_allclose(visitor.points("kkl"), [[0.5, 0.25], [-0.5, 0.125], [0, 0.75]])
    visitor.sees(f"Reading options for {MARKUP}.csv")
    assert visitor.control("Particles").input_value() == "3"
    picture = Image.new("L", (40, 40), "white")
    picture.paste(0, (0, 15, 40, 25))
    picture.save(png := io.BytesIO(), "PNG")
    visitor.upload("target", "bar.png", png.getvalue())
    visitor.waits_for_points("kkl", "target", "xy.length > 4")
    assert np.abs(visitor.points("kkl", "target")[:, 1] - 0.375).max() <= 0.25

    visitor.enter("Particles", 50_001)
    visitor.sees("must be from 2 to 50,000")
    visitor.enter("Particles", 30)
    visitor.control("Optimiser").select_option("Descent")
    visitor.enter("Step size", 1000)
    visitor.sees("Ready.")
    visitor.press("Start")
    visitor.sees("KKL: The flow diverged")
    visitor.sees("Diverged after step")
    visitor.enter("Step size", "oops")
    visitor.sees("write a number")
    visitor.control("Step size").fill("")
    visitor.press("Start")  # this one click both leaves the box and starts
    visitor.page.get_by_role("alert").wait_for(state="hidden")
    visitor.waits_for("w2", "data.kkl.at(-1) < 0.9 * data.kkl[0]")


def test_an_arena_zooms_pans_and_returns_and_the_page_fits_640_pixels(visitor):
    def backdrop():
        return visitor.picture("KKL", 0)

    visitor.page.set_viewport_size({"width": 640, "height": 900})
    visitor.page.wait_for_function("document.documentElement.scrollWidth <= 640")
    arena = visitor.page.get_by_label("The particles of KKL")
    until(lambda: 150 < arena.bounding_box()["width"] < 200)
    arena.hover()
    whole = backdrop()
    visitor.page.mouse.wheel(0, -200)
    zoomed = until(lambda: backdrop() != whole and backdrop())
    arena.drag_to(arena, target_position={"x": 60, "y": 60})
    until(lambda: backdrop() != zoomed)
    arena.dblclick()
    until(lambda: backdrop() == whole)


def test_a_chart_zooms_and_a_double_click_returns(visitor):
    visitor.press("Step")
    visitor.sees("Paused at step 1.")
    chart = visitor.page.locator(".bk-Figure").filter(visible=True).last
    draws_w2 = f"m.x_range && m.renderers.some(r => r.data_source == {model('w2')})"
    plot = f"[...Bokeh.documents[0].all_models].find(m => {draws_w2})"
    chart.hover()
    visitor.page.mouse.wheel(0, -200)
    visitor.page.wait_for_function(f"{plot}.x_range.start > 0")
    chart.dblclick()
    visitor.page.wait_for_function(f"{plot}.x_range.start == 0")


def test_a_tunnel_on_another_port_is_served(browser, server):
    with tunnel(server.port) as port:
        visitor = Visitor(browser, f"http://127.0.0.1:{port}/flows")
        visitor.page.close()


def test_training_pauses_downloads_resumes_and_takes_an_upload(visitor, tmp_path):
    visitor.open_training()
    visitor.control("Model").select_option("RGAN")  # which does not stop by itself
    visitor.press("Start")
    visitor.waits_for("loss 0", "data.step.length >= 3")
    visitor.sees("steps/s")
    shown = visitor.column("loss 0", "step")[-1]
    assert lab.load(visitor.download("Download model", tmp_path / "early")).header.step >= shown
    visitor.press("Pause")
    step = shown_step(visitor)
    assert np.isfinite(visitor.column("generated paths", "value")).any()
    assert sum(visitor.column("marginals", "generated")) > 0

    trained = lab.load(visitor.download("Download model", tmp_path / "model.safetensors"))
    samples = pd.read_csv(visitor.download("Download samples", tmp_path / "samples.csv"))
    assert trained.header.step == step == visitor.column("loss 0", "step")[-1]
    np.testing.assert_allclose(samples.Close, trained.sample(1000, seed=0).Close, rtol=1e-3)
    visitor.press("Resume")
    visitor.waits_for("loss 0", f"data.step.at(-1) > {step}")

    visitor.press("Reset")
    visitor.press("Discard")
    visitor.sees("Ready.")
    visitor.upload("data", "words.csv", b"only,words\nin,here\n")
    assert visitor.sees("words.csv:").startswith("words.csv")
    values = np.random.default_rng(0).normal(size=60)
    visitor.upload("data", "mine.csv", pd.DataFrame({MARKUP: values}).to_csv(index=False).encode())
    visitor.sees("60 rows")
    visitor.sees(MARKUP)
    assert visitor.control("Channel").input_value() == MARKUP


def test_a_table_becomes_futures_a_download_and_a_report(visitor, tmp_path):
    days = pd.date_range("2020-01-01", periods=200)
    prices = 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, 200).cumsum())
    table = pd.DataFrame({"day": days, MARKUP: prices.round(2)})
    visitor.open_training()
    visitor.upload("data", "prices.csv", table.to_csv(index=False).encode())
    visitor.sees("200 rows")
    visitor.enter("Steps", 3)
    visitor.press("Start")
    visitor.sees("Finished 3 steps")
    visitor.open("Futures")
    visitor.sees("200 futures of 20 steps from 2020-06-28")
    visitor.enter("Paths", 30)
    visitor.sees("30 futures")
    visitor.page.locator(".bk-Figure").filter(visible=True).last.click()
    visitor.sees(re.compile("steps from 2020-0[34]"))
    origin = pd.Timestamp(visitor.control("From").input_value())
    assert visitor.column("bands", "0.5")[0] == table.set_index("day")[MARKUP][origin]
    chart = visitor.page.locator(".bk-Figure").filter(visible=True).last
    chart.dblclick(position={"x": 200, "y": 60})  # which only undoes a zoom
    visitor.page.wait_for_timeout(500)
    visitor.enter("Length", 21)
    visitor.sees(f"21 steps from {origin.date()}")

    futures = pd.read_csv(visitor.download("Download futures", tmp_path / "futures.csv"))
    assert len(futures) == 30 * 21 and pd.Timestamp(futures.day[0]) - origin == pd.Timedelta("1D")
    with visitor.page.expect_popup() as report:
        visitor.press("Open the report")
    report.value.get_by_text("Is the synthetic data like the real data?").wait_for()


def test_a_pin_is_set_dragged_typed_and_removed_and_a_backtest_opens(visitor, tmp_path):
    table, mouse = (
        SHOP.rename(columns={"sold": MARKUP})[["day", MARKUP, "promo"]],
        visitor.page.mouse,
    )
    visitor.open("Futures")
    visitor.upload("history", "shop.csv", table.to_csv(index=False).encode())
    visitor.upload(
        "model", "m.safetensors", model_file(lab.fit(table[:190], steps=1, progress=False))
    )
    visitor.sees("200 futures of 20 steps from 2020-10-06")
    visitor.sees(f"1. 2020-07-19: {MARKUP}")
    days = visitor.column("bands", "time")[1:]

    mouse.click(*visitor.pixel("pins", days[4], 150))
    visitor.sees("given 1 known cell")
    [value] = visitor.column("pins", "value")
    assert value == pytest.approx(150, abs=3) and visitor.column("bands", "0.01")[5] == value
    mouse.move(*visitor.pixel("pins", days[4], value))
    mouse.down()
    mouse.move(*visitor.pixel("pins", days[9], 110))
    mouse.up()
    visitor.waits_for("bands", "data['0.01'][10] == data['0.99'][10]")
    assert visitor.column("pins", "step") == [9]
    visitor.enter(f"{MARKUP} at 2020-10-16", 105)
    visitor.waits_for("bands", "data['0.99'][10] == 105")
    scenario = pd.read_csv(visitor.download("Download scenario", tmp_path / "scenario.csv"))
    assert scenario.to_dict("records") == [{"day": "2020-10-16", MARKUP: 105}]
    mouse.click(*visitor.pixel("pins", days[9], 105))
    visitor.sees("from 2020-10-06, by")

    visitor.press("Run the backtest")
    visitor.sees("the 90% band held")
    with visitor.page.expect_popup() as backtest:
        visitor.press("Open the backtest")
    backtest.value.get_by_text("Futures beside what happened").wait_for()


def test_paths_race_in_the_browser(visitor):
    visitor.control("Move").select_option("Paths")
    visitor.waits_for_points("kkl", "particles", "xy.length == 64 * 24 * 2")
    visitor.sees("Ready.")
    before = visitor.picture("KKL", 1)
    visitor.press("Start")
    visitor.waits_for("w2", "data.kkl.at(-1) < 0.7 * data.kkl[0]")
    until(lambda: visitor.picture("KKL", 1) != before)


def test_tabs_are_independent_and_a_closed_one_stops(visitor, browser, server):
    def threads():
        return {thread.id for thread in psutil.Process(server.pid).threads()}

    other = Visitor(browser, server.url)
    other.open_training()
    other.control("Model").select_option("RGAN")
    other.sees("Critic loss")
    other.sees("Ready.")
    idle = threads()
    other.press("Start")
    other.waits_for("loss 0", "data.step.length >= 1")
    training = threads() - idle
    visitor.press("Step")
    visitor.sees("Paused at step 1.")
    assert other.column("value", "step") == [0]
    assert training & threads()
    other.page.close()
    until(lambda: not training & threads())


def test_a_browser_that_stops_painting_is_sent_no_more_frames(visitor):
    visitor.enter("Particles", 20)
    visitor.waits_for_points("kkl", "particles", "xy.length == 40")
    visitor.sees("Ready.")
    receipts = model("receipts")
    visitor.page.evaluate(f"{receipts}.js_property_callbacks['change:sent'][0].code = ''")
    visitor.press("Start")
    visitor.page.wait_for_function(f"{receipts}.sent - {receipts}.painted > 2")  # a reminder
    sent, held = visitor.page.evaluate(f"{receipts}.sent"), visitor.points("kkl")[:, 0].tolist()
    visitor.page.wait_for_function(f"{receipts}.sent > {sent}")
    assert visitor.points("kkl")[:, 0].tolist() == held
    visitor.page.evaluate(f"{receipts}.painted = {receipts}.sent")
    visitor.waits_for_points("kkl", "particles", f"xy[0] != {held[0]}")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_a_signal_ends_the_server_cleanly_in_mid_run(browser, tmp_path, stop):
    with served(tmp_path / "log") as server:
        visitor = Visitor(browser, server.url)
        visitor.press("Start")
        visitor.sees("Running")
        server.send_signal(stop)
        assert server.wait(PATIENCE) == 0
        visitor.sees("The server has stopped")
        assert visitor.sees("Disconnected.") and visitor.button("Pause").is_disabled()
        visitor.page.close()
    assert "Traceback" not in server.log.read_text()
