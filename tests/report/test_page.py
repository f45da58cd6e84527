import base64
import html.parser
import shutil
import xml.etree.ElementTree

import numpy as np

import xv_jax
from xv_jax.report.overlay import overlay
from xv_jax.runtime.files import read_arrays, write_arrays

NAMES = ["<script>alert(1)</script>", '"><img src=x>', "$\\frac$ 踊る"]


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data)


def test_the_report_is_whole_and_names_stay_text(trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "<b>run")
    arrays = read_arrays(run / "scores.npz")
    arrays["target/classes"], arrays["target/scores"][0] = np.array(NAMES), [0.1, 0.8, 0.1]
    arrays["target/videos"][0] = "x/<script>.mp4"
    write_arrays(run / "scores.npz", arrays)
    page = Page(xv_jax.write_report(run))

    assert "script" not in page.tags
    assert {
        *NAMES,
        "<b>run",
        "target: x/<script>.mp4",
        "Attention",
        "Confusion matrix",
        "[64.6, 100.0]",
    } <= set(page.text)
    assert any(text.startswith("Dx against Da") for text in page.text)
    assert all(source.startswith("data:image/") for source in page.sources)
    drawings = [
        base64.b64decode(source.partition(",")[2])
        for source in page.sources
        if "svg" in source[:20]
    ]
    assert NAMES[2] in {
        text for svg in drawings for text in xml.etree.ElementTree.fromstring(svg).itertext()
    }

    comparison = Page(xv_jax.write_report(trained, run, output=tmp_path / "both.html"))
    assert "run against <b>run" in comparison.text


def test_the_overlay_lights_the_attended_place_and_moment():
    maps = np.zeros((2, 4, 4))
    maps[1, 0, 3] = 1
    drawn = np.stack(list(overlay(np.full((4, 16, 16, 3), 100, np.uint8), maps)))
    frame, row, column = np.unravel_index(drawn[..., 0].argmax(), drawn.shape[:3])
    assert (frame, row // 4, column // 4) == (3, 0, 3)
