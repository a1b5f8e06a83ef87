import os

from playwright.sync_api import expect

from support.processes import free_port, running
from support.team import EVALTAP


def test_from_the_alarm_to_the_release_s_verdict_to_a_failing_conversation(page, tmp_path):
    port = free_port()
    url, scratch = f"http://127.0.0.1:{port}", os.environ | {"TMPDIR": str(tmp_path)}
    with running([EVALTAP, "demo", "--port", port], f"{url}/-/ready", env=scratch):
        page.goto(f"{url}/trend?metric=answers_the_question")
        expect(page.get_by_text("a day; its suspects fail")).to_be_visible()
        page.goto(url)
        expect(page.locator(".problems")).to_have_count(0)
        expect(page.locator(".notice", has_text="tools_work")).to_have_count(0)  # its bad nights
        alarm = page.locator(".notice", has_text="retention_offered")
        expect(alarm).to_contain_text("release=1.5")
        alarm.get_by_text("See why").click()
        page.get_by_text("Compare with 1.4").click()
        expect(page.locator(".release h2")).to_have_text("release 1.5 against 1.4 worse")
        expect(page.locator("tr", has_text="retention_offered").locator(".tag")).to_have_text(
            "worse"
        )
        page.get_by_text("cancelled with no offer").first.click()
        expect(page.locator(".transcript")).to_contain_text("Your plan is cancelled.")
