"""Takes the manual's pictures of the blog's report: `python docs/pictures.py workspace/report.html`."""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

DOCS = Path(__file__).parent
SECTIONS = {"report": ".answers", "interests": "#interests", "sources": "#sources", "more": "#opportunities"}
TOPIC = "Apache Spark"


def main(report: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1000, "height": 900})
        tab.goto(report.resolve().as_uri())
        tab.evaluate("document.querySelector('header').hidden = true")
        for name, selector in SECTIONS.items():
            tab.locator(selector).screenshot(path=DOCS / f"{name}.png")
        tab.locator("#list").get_by_role("link", name=TOPIC).click()
        tab.locator("article:visible polyline").first.wait_for()
        tab.locator("article:visible").screenshot(path=DOCS / "topic.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
