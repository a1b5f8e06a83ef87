"""Every page can be read on a phone and on a desktop, with real conversations and long names."""

import json
import os
import subprocess
import sys
import uuid

import pytest

from benchmarks.workload import reference
from support.team import LOGS, ago

CHECK = "the_agent_looks_up_the_reservation_before_it_changes_any_flight"
JUDGE = "the_tone_is_courteous_and_matches_the_brand_guidelines_for_support"
SOURCE = "production-support-chat-europe-west1"
METRICS = f"""
from evaltap import Verdict, judge, metric

@metric(alert_below=0.9)
def {CHECK}(x):
    why = f"It answered {{x.labels['user']}} at length, with no look-up, in {{x.conversation_id}}"
    return Verdict(passed=len(x.reply) < 600 and "new" not in x.labels["agent_version"], reason=why)

tone = judge("{JUDGE}", rubric="It is courteous.")
"""
FAULTS = """() => {
  const faults = [];
  const name = (it) => `${it.tagName}.${it.className}: ${it.textContent.trim().slice(0, 40)}`;
  for (const each of [document.documentElement, ...document.querySelectorAll("main .card")]) {
    if (each.scrollWidth > each.clientWidth + 1) faults.push(`overflows: ${name(each)}`);
  }
  const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const text = texts.currentNode.data.trim(), parent = texts.currentNode.parentElement;
    if (text.split(/\\s+/).length < 6 || !parent.checkVisibility() || parent.closest("svg")) continue;
    let block = parent;
    while (getComputedStyle(block).display.startsWith("inline")) block = block.parentElement;
    const letter = 0.55 * parseFloat(getComputedStyle(parent).fontSize);
    if (block.clientWidth < Math.min(20, text.length) * letter) faults.push(`narrow: ${name(parent)}`);
  }
  return faults;
}"""


def with_long_names(recordings):
    runs = recordings / "tau-bench-airline.json"
    command = [sys.executable, reference("make_log.py"), runs, "0"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    numbers = {}
    for record in map(json.loads, lines):
        number = numbers.setdefault(record["conversation_id"], len(numbers))
        release = "new" if number > 60 and number % 4 else "old"
        yield record | {
            "id": str(uuid.uuid5(uuid.NAMESPACE_OID, record["id"])),
            "conversation_id": str(uuid.UUID(int=number)),
            "timestamp": ago(minutes=4100 - 40 * number, seconds=-len(record["messages"])),
            "labels": {
                "agent_version": f"2026.11.3-{release}-9f2c41d7be0a4c55a1e3",
                "user": f"maximiliane.schwarzenberger{number}@subsidiary.example.com",
            },
        }


@pytest.mark.slow
def test_nothing_overflows_and_no_prose_is_squeezed(team, model, recordings, page):
    """To look at them, set EVALTAP_TEST_SCREENSHOTS to a folder."""
    team.write("metrics.py", METRICS)
    ratings = {"name": "customer_satisfaction_after_the_call", "kind": "file", "path": "r.csv"}
    sources = LOGS | {"name": SOURCE}, LOGS | {"name": f"{SOURCE}-voice", "path": "voice/*"}
    judge = model.settings(sample_rate=0.1)
    team.configure(*sources, judge=judge, outcomes=[ratings], drift={"warm_up": 200})
    team.log(with_long_names(recordings))
    rows = (f"{uuid.UUID(int=n)},{'up' if n % 3 else 'down'}\n" for n in range(100))
    team.write("r.csv", "conversation_id,value\n" + "".join(rows))
    team.run("sweep")
    team.run("discover", "--no-judges")
    theme = team.json("themes")["themes"][0]
    team.run("promote", theme["example"])
    faults = {}
    with team.serving() as served:
        (drawn,) = served.get("/api/audit/sample?count=1").json()["sample"]
        served.post(
            "/api/audit/labels", json={"metric": JUDGE, "key": drawn["key"], "label": "fail"}
        )
        paths = [
            *("/", "/inbox", "/conversations", "/outcomes", "/discover", "/digests", "/history"),
            *("/releases", "/drift", f"/trend?metric={CHECK}", f"/candidates/{theme['example']}"),
            *(f"/audit?view={view}" for view in ("sample", "labels", "spreadsheet")),
            *(f"/themes/{theme['id']}{end}" for end in ("", "/edit")),
            f"/conversations/{uuid.UUID(int=3)}",
        ]
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 900})
            for number, path in enumerate(paths):
                assert page.goto(served.url + path).ok
                faults[width, path] = page.evaluate(FAULTS)[:3]
                if folder := os.environ.get("EVALTAP_TEST_SCREENSHOTS"):
                    page.screenshot(path=f"{folder}/{width}-{number:02}.png")
        assert "against" in served.get("/releases").text and "fell" in served.get("/drift").text
    assert not any(faults.values()), "\n".join(f"{k}: {v}" for k, v in faults.items() if v)
