"""The built site and the HTML report in headless Chromium. Run by `make test-site`."""

import functools
import http.server
import shutil
import threading
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from helpers import simulated
from playwright.sync_api import sync_playwright

from bayesselect import select

pytestmark = pytest.mark.site
SITE = Path(__file__).parent.parent / "_docs"
INSPECT = """() => {
  const main = document.querySelector("main") || document.body, all = (s) => [...main.querySelectorAll(s)];
  const prose = all("p, li, td").filter((e) => !e.closest(".cell-output") && !e.querySelector("code, math"));
  return {
    "wider than the screen": document.documentElement.scrollWidth > innerWidth + 1,
    "broken image": all("img").some((e) => !e.naturalWidth),
    "unrendered mathematics": all("span.math, merror").length > 0 || prose.some((e) => /\\$.+\\$/.test(e.textContent)),
    "empty mathematics": all("math").some((e) => !e.getBoundingClientRect().width),
    "noise in outputs": all(".cell-output-stderr, .cell-output-error").length > 0
      || all(".cell-output").some((e) => /Warning|it\\/s|Sampling \\d|\\d%\\|/.test(e.textContent)),
    "no title": !document.title,
  };
}"""


class Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(SITE, folder, dirs_exist_ok=True)
    select(simulated().rename(columns={"x1": "<b>dose</b> in $"}), "y").to_html(folder / "report.html")
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("width", [1280, 390])
def test_every_page(served, width):
    (folder, address), faults = served, []
    pages = [path.relative_to(folder) for path in folder.rglob("*.html") if "site_libs" not in path.parts]
    assert len(pages) > 50 and shutil.which("chromium"), "Run make docs, and install Chromium."

    def local_only(route):
        if route.request.url.startswith(address):
            return route.continue_()
        faults.append(f"needs the network: {route.request.url}")
        route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": width, "height": 900})
        page.route("**/*", local_only)
        page.on("pageerror", lambda error: faults.append(f"{page.url}: {error}"))
        for name in pages:
            page.goto(f"{address}/{name}")
            faults += [f"{name}: {fault}" for fault, found in page.evaluate(INSPECT).items() if found]
            for link in map(
                urlparse, set(page.eval_on_selector_all("a[href]", "links => links.map((a) => a.href)"))
            ):
                if link.hostname == "127.0.0.1":
                    target = folder / unquote(link.path.lstrip("/") or "index.html")
                    anchor = f'id="{unquote(link.fragment)}"' if link.fragment else ""
                    if not target.is_file() or target.suffix != ".html" or anchor not in target.read_text():
                        faults.append(f"{name}: dead link {link.path}#{link.fragment}")
        browser.close()
    assert not faults, "\n".join(faults)
