"""Regenerates report.png from the demo's report: `python docs/pictures/screenshot_report.py`.

It needs Chromium.
"""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

WIDTH, HEIGHT, GAP = 860, 960, 12

with tempfile.TemporaryDirectory() as directory, sync_playwright() as driver:
    subprocess.run([sys.executable, "-m", "hornbeam", "demo", "--output", directory], check=True)
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
    page.goto(Path(directory, "report.html").as_uri())
    section_top = int(page.get_by_text("How they change the prediction").bounding_box()["y"]) - 20
    screenshot = Image.open(io.BytesIO(page.screenshot(full_page=True)))

image = Image.new("RGB", (2 * WIDTH + GAP, HEIGHT), "#dfe3e8")
for left, top in ((0, 0), (WIDTH + GAP, section_top)):
    image.paste(screenshot.crop((0, top, WIDTH, top + HEIGHT)), (left, 0))
image.quantize(256, Image.Quantize.FASTOCTREE).save(Path(__file__).with_name("report.png"))
