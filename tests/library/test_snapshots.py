"""A second reading of a project's code, as a reload makes while the first is still at work."""

import gc
import importlib.util
import sys
import threading

import pytest

from evaltap.project import ProjectCode


@pytest.fixture(autouse=True)
def path_set_back(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])


def read(team, helper, word):
    team.write(helper, f"WORD = {word!r}")
    code = ProjectCode(team.folder)
    return code, code.function("agent.py:say")


@pytest.mark.parametrize(
    ("helper", "statement", "name"),
    [
        ("words.py", "import words", "words"),
        ("phrases/words.py", "from phrases import words", "words"),
        ("phrases/words.py", "import phrases.words", "phrases.words"),
        ("phrases/en/words.py", "from phrases.en import words", "words"),
        ("phrases/en/words.py", "import phrases.en.words", "phrases.en.words"),
    ],
)
@pytest.mark.parametrize("has_init", [True, False])
def test_each_reading_has_its_own_helpers(team, helper, statement, name, has_init):
    if has_init:
        team.write("phrases/__init__.py", "")
    team.write("agent.py", f"{statement}\ndef say(): return {name}.WORD")
    _, say_old = read(team, helper, "old")
    code, say_new = read(team, helper, "new")

    assert (say_old(), say_new()) == ("old", "new")
    assert code.sources[str(team.folder / helper)] == b"WORD = 'new'"  # what workers are given


def test_a_namespace_that_is_shared_with_a_library_keeps_the_library(team, tmp_path):
    (installed := tmp_path / "site-packages" / "acme").mkdir(parents=True)
    (installed / "core.py").write_text("")
    sys.path.append(str(installed.parent))
    team.write(
        "agent.py",
        "import acme.core\nfrom acme import words\ndef say(): return acme.core, words.WORD",
    )
    library, _ = read(team, "acme/words.py", "old")[1]()

    assert read(team, "acme/words.py", "new")[1]() == (library, "new")


def test_other_code_may_import_at_any_moment(team):
    """A collection is where Python lets finalizers run, and with them other threads."""

    def look_for_a_module(*_):
        importlib.util.find_spec("not_installed")

    team.write("agent.py", "def say(): return 'hello'")
    thresholds = gc.get_threshold()
    gc.collect()
    gc.callbacks.append(look_for_a_module)
    try:
        for threshold in range(1, 40):
            sys.path_importer_cache.update({f"/gone/{n}": None for n in range(3000)})
            sys.path_importer_cache.pop(str(team.folder), None)
            gc.set_threshold(threshold * 50)
            assert ProjectCode(team.folder).function("agent.py:say")() == "hello"
    finally:
        gc.callbacks.remove(look_for_a_module)
        gc.set_threshold(*thresholds)


def test_the_old_reading_waits_while_the_new_one_loads(team, monkeypatch):
    said = []
    team.write("agent.py", "import words\ndef say(): return words.WORD")
    old, _ = read(team, "words.py", "old")
    job = threading.Thread(target=lambda: said.append(old.function("agent.py:say")()))
    monkeypatch.setattr(sys, "job", job, raising=False)
    team.write(
        "agent.py",
        "import sys\nsys.job.start()\nsys.job.join(0.5)\n"
        "import words\ndef say(): return words.WORD",
    )
    _, say_new = read(team, "words.py", "new")
    job.join()

    assert (said, say_new()) == (["old"], "new")
