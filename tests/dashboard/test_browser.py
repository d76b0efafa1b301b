"""The dashboard as a visitor meets it: headless Chromium against a real `panel serve`."""

import io
import signal

import numpy as np
import pandas as pd
import psutil
import pytest
from PIL import Image

import lab
from lab.dashboard.uploads import MAX_BYTES
from tests.dashboard.harness import PATIENCE, Visitor, model, served, until

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=console.error(1)>"


def shown_step(visitor):
    return int(visitor.sees("Paused at step").split()[3].rstrip("."))


def test_the_race_runs_pauses_steps_scrubs_and_resets(visitor, tmp_path):
    source = visitor.column("kkl particles", "y")
    visitor.press("Start")
    visitor.waits_for("w2", "data.step.at(-1) >= 16")
    visitor.press("Pause")
    step = shown_step(visitor)
    for name in ("kkl", "kale", "mmd"):
        distances = visitor.column("w2", name)
        assert distances[-1] < distances[0] / 3
        assert np.ptp(visitor.column(f"{name} particles", "y")) > 1.5

    points = pd.read_csv(visitor.download("Download points", tmp_path / "points.csv"))
    held = visitor.column("kale particles", "x")
    assert points.query("divergence == 'kale'").x.tolist() == pytest.approx(held)
    visitor.press("Velocity field")
    visitor.waits_for("mmd field", "data.x.length > 100")
    assert (shown_step(visitor), visitor.column("kale particles", "x")) == (step, held)

    visitor.press("Step")
    visitor.sees(f"Paused at step {step + 1}.")
    visitor.page.get_by_role("slider").press("Home")
    visitor.sees(f"Step 0 of {step + 1}.")
    assert visitor.column("kkl particles", "y") == source
    visitor.press("Reset")
    visitor.sees("Ready.")
    assert visitor.column("value", "step") == [0]


def test_uploads_and_mistakes_leave_the_race_usable(visitor):
    visitor.upload("target", f"{MARKUP}.png", b"no picture")
    assert visitor.sees("cannot be read as a picture").startswith(MARKUP)
    visitor.upload("target", "huge.csv", bytes(MAX_BYTES + 1))
    visitor.sees("huge.csv is larger than 15 MB")

    visitor.upload("source", f"{MARKUP}.csv", b"x,y\n0.5,0.25\n-0.5,0.125\n0.0,0.75\n")
    visitor.waits_for("kkl particles", "data.x.join() == '0.5,-0.5,0'")
    picture = Image.new("L", (40, 40), "white")
    picture.paste(0, (0, 15, 40, 25))
    picture.save(png := io.BytesIO(), "PNG")
    visitor.upload("target", "bar.png", png.getvalue())
    visitor.waits_for("kkl target", "data.y.every(y => Math.abs(y - 0.375) <= 0.25)")

    visitor.enter("Particles", 5000)
    visitor.sees("must be from 2 to 2,000")
    visitor.enter("Particles", 30)
    visitor.control("Optimiser").select_option("Descent")
    visitor.enter("Step size", 1000)
    visitor.sees("Ready.")
    visitor.press("Start")
    visitor.sees("KKL: The flow diverged")
    visitor.sees("Diverged after step")
    visitor.enter("Step size", "")
    visitor.page.get_by_role("alert").wait_for(state="hidden")
    visitor.press("Start")
    visitor.waits_for("w2", "data.kkl.at(-1) < 0.9 * data.kkl[0]")


def test_training_pauses_downloads_resumes_and_takes_an_upload(visitor, tmp_path):
    visitor.open_training()
    visitor.press("Start")
    visitor.waits_for("loss 0", "data.step.length >= 3")
    visitor.sees("steps/s")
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
    visitor.sees("Ready.")
    visitor.upload("data", "words.csv", b"only,words\nin,here\n")
    assert visitor.sees("words.csv").startswith("words.csv")
    values = np.random.default_rng(0).normal(size=60)
    visitor.upload("data", "mine.csv", pd.DataFrame({MARKUP: values}).to_csv(index=False).encode())
    visitor.sees("60 rows")
    visitor.sees(MARKUP)
    assert visitor.control("Channel").input_value() == MARKUP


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
    visitor.waits_for("kkl particles", "data.x.length == 20")
    visitor.sees("Ready.")
    receipts = model("receipts")
    visitor.page.evaluate(f"{receipts}.js_property_callbacks['change:sent'][0].code = ''")
    visitor.press("Start")
    visitor.page.wait_for_function(f"{receipts}.sent - {receipts}.painted > 2")  # a reminder
    sent, held = visitor.page.evaluate(f"{receipts}.sent"), visitor.column("kkl particles", "x")
    visitor.page.wait_for_function(f"{receipts}.sent > {sent}")
    assert visitor.column("kkl particles", "x") == held
    visitor.page.evaluate(f"{receipts}.painted = {receipts}.sent")
    visitor.waits_for("kkl particles", f"data.x[0] != {held[0]}")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_a_signal_ends_the_server_cleanly_in_mid_run(browser, tmp_path, stop):
    with served(tmp_path / "log") as server:
        visitor = Visitor(browser, server.url)
        visitor.press("Start")
        visitor.sees("Running")
        server.send_signal(stop)
        assert server.wait(PATIENCE) == 0
        visitor.page.close()
    assert "Traceback" not in server.log.read_text()
