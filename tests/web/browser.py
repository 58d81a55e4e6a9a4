"""The console in a real Chromium."""

import shutil
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import async_playwright, expect

from laneway.web.tickets import login_link

CHROMIUM = shutil.which("chromium")
PHONE = {"viewport": {"width": 390, "height": 800}, "is_mobile": True, "has_touch": True}
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]

needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
expect.set_options(timeout=30_000)


@asynccontextmanager
async def browser_page(url, **device):
    """Fails on a script's error, a breach of the page's policy, or a request to anywhere else."""
    faults = []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET)
        page = await browser.new_page(base_url=url, **device)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: _is_fault(line) and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(url) or faults.append(sent.url))
        try:
            yield page
        finally:
            await browser.close()
            assert faults == []


async def sign_in(page, url, token):
    await page.goto(login_link(url, token))
    await expect(page.get_by_role("heading", name="Live")).to_be_visible()


def _is_fault(line):
    expected = ("Failed to load resource", "can't be reached", "Send the token")
    return line.type in ("error", "warning") and not any(text in line.text for text in expected)
