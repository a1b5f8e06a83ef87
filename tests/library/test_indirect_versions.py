"""Code that a metric reaches by other ways than naming it."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import evaltap
from support.processes import provided
from support.tools import fetched

pytestmark = pytest.mark.slow

RULES = """
from functools import cache, singledispatch
LIMIT = 1
TABLE = {}
ALL = []
SHAPES = {}

def rule(function):
    ALL.append(function)
    return function

def named(name):
    def decorate(function):
        TABLE[name] = function
        return function
    return decorate

def configure(limit):
    global LIMIT
    LIMIT = limit

def fill(table, value):
    table["a"] = value

def table():
    return TABLE

@cache
def get_settings():
    return Settings()

def make_registry():
    found = []
    def add(function):
        found.append(function)
    return add, lambda: found

add, added = make_registry()

class Settings:
    limit = 1
    def set(self, limit):
        self.limit = limit
        return self
    def rule(self, function):
        self.function = function

settings = Settings()

class Editor:
    def __init__(self):
        self.table = TABLE
    def __enter__(self):
        return self
    def __exit__(self, *_): pass
    def __setitem__(self, key, value):
        self.table[key] = value

class Plugin:
    known = []
    def __init_subclass__(cls):
        cls.known.append(cls)

class Counted:
    made = []
    def __init__(self, n):
        self.made.append(n)

class Meta(type):
    def __init__(cls, *_):
        SHAPES[cls.__name__] = cls

class Shape(metaclass=Meta): pass
class Base: pass

@singledispatch
def size(value):
    return 0
"""
METRICS = '''
"""A docstring."""
import importlib, pkgutil, sys
from evaltap import metric
import rules
from rules import *
STRICT = 0.9
{setup}

@metric(threshold=STRICT)
def m(x):
    """A docstring."""
    return {reads}  # A docstring.
'''
DEF = "def f(x): return 111"
PLUGIN = {"plugins/__init__.py": "", "plugins/a.py": f"import rules\n@rules.rule\n{DEF}"}


def case(reads, setup="", files=None):
    """Each has the number 111 somewhere."""
    metrics = METRICS.format(setup=textwrap.dedent(setup), reads=reads)
    return {"rules.py": RULES, "metrics.py": metrics, **(files or {})}


def made_with(argument):
    imports = "import evaltap, string\nfrom array import array\nfrom types import SimpleNamespace"
    factory = "def make(given): return evaltap.metric(lambda x: given)"
    return {"metrics.py": f"{imports}\n{factory}\nm = make({argument})"}


DECIDING = {
    "a script that it runs": case(
        "subprocess.run(['python', 'lint.py'])", "import subprocess", {"lint.py": "111"}
    ),
    "a module that it finds by changing the path": case(
        "late()",
        "import sys\ndef late():\n    sys.path.insert(0, 'src')\n    from policy import N\n    return N",
        {"src/policy.py": "N = 111"},
    ),
    "an annotation that is enforced": case(
        "short(x.reply)",
        "import typing, pydantic\n@pydantic.validate_call\n"
        "def short(t: typing.Annotated[str, pydantic.Field(max_length=111)]): return t",
    ),
    "a docstring that is read": case("h.__doc__", "def h():\n    '111'"),
    "a file that it would make if it were missing": case(
        "WORDS",
        "import pathlib\nP = pathlib.Path(__file__).with_name('words.txt')\n"
        "if not P.exists(): P.write_text('')\nWORDS = P.read_text()",
        {"words.txt": "111"},
    ),
    "a file that it opens for updating": case(
        "open('words.txt', 'r+').read()", files={"words.txt": "111"}
    ),
    "a module's __getattr__": case(
        "lazy.N",
        "import lazy",
        {
            "lazy.py": "def __getattr__(n):\n    if n == 'N': return 111\n    raise AttributeError(n)"
        },
    ),
    "the environment, as a module sets it": case(
        "getenv('N')",
        "from os import getenv\nimport own",
        {"own.py": "from os import environ\nenviron['N'] = '111'"},
    ),
    "decorator": case("ALL", f"@rule\n{DEF}"),
    "decorator with arguments": case("TABLE", f"@named('a')\n{DEF}"),
    "decorator that is a method": case("settings.function", f"@settings.rule\n{DEF}"),
    "decorator that is append": case("ALL", f"@ALL.append\n{DEF}"),
    "method under another name": case("ALL", f"more = ALL.append\n@more\n{DEF}"),
    "registry in a closure": case("added()", f"@add\n{DEF}"),
    "helper of a rule": case("ALL", "N = 111\n@rule\ndef f(x): return N"),
    "configure": case("rules.LIMIT", "rules.configure(111)"),
    "configure, assigned": case("rules.LIMIT", "_ = configure(111)"),
    "configure, by a function": case("rules.LIMIT", "def go(): configure(111)\ngo()"),
    "configure, in a loop": case("rules.LIMIT", "for go in [lambda: configure(111)]: go()"),
    "module attribute": case("rules.LIMIT", "rules.LIMIT = 111"),
    "object attribute": case("rules.settings.limit", "rules.settings.limit = 111"),
    "class attribute": case("settings.limit", "rules.Settings.limit = 111"),
    "setter": case("settings.limit", "same = settings.set(111)"),
    "cached settings": case("get_settings().limit", "get_settings().limit = 111"),
    "configure, by a hook": case("LIMIT", "rule(lambda: configure(111))\nfor go in ALL: go()"),
    "setattr": case("rules.LIMIT", "setattr(rules, 'LIMIT', 111)"),
    "globals, written": case("N", "globals()['N'] = 111"),
    "dict": case("rules.TABLE", "rules.TABLE['a'] = 111"),
    "dict, as an argument": case("TABLE", "fill(TABLE, 111)"),
    "dict, by an alias": case("TABLE", "same = TABLE\nsame['a'] = 111"),
    "dict, from a function": case("TABLE", "table().update(a=111)"),
    "dict, inside an object": case("TABLE", "with Editor() as editor: editor['a'] = 111"),
    "dict, elsewhere": case("TABLE", "import b", {"b.py": "import rules\nrules.TABLE[1] = 111"}),
    "another metrics file": case(
        "rules.LIMIT",
        files={
            "more.py": "import rules, evaltap\nrules.configure(111)\nn = evaltap.checks.no_error()"
        },
    ),
    "singledispatch": case("size(x)", f"@size.register(str)\n{DEF}"),
    "singledispatch, annotated": case("size(x)", "@size.register\ndef _(x: str): return 111"),
    "singledispatch, its type": case(
        "size(x)", "A = type('A111', (), {})\n@size.register\ndef _(x: A): return 1"
    ),
    "subclasses": case("Base.__subclasses__()", "class A(Base): n = 111"),
    "their subclasses": case("Base.__subclasses__()", "class A(Base): pass\nclass B(A): n = 111"),
    "init_subclass": case("Plugin.known", "class A(Plugin): n = 111"),
    "metaclass": case("SHAPES", "class A(Shape): n = 111"),
    "constructor": case("Counted.made", "Counted(111)"),
    "globals": case("globals()['f'](x)", DEF),
    "eval": case("eval('f(x)')", DEF),
    "sys.modules": case("getattr(sys.modules[__name__], 'f')(x)", DEF),
    "getattr": case("getattr(b, 'f')(x)", "import b", {"b.py": DEF}),
    "importlib": case("importlib.import_module('b').f(x)", files={"b.py": DEF}),
    "importlib, computed": case("importlib.import_module(f'plugins.{x.id}')", files=PLUGIN),
    "plug-ins": case(
        "ALL",
        """
        import plugins
        for each in pkgutil.iter_modules(plugins.__path__):
            importlib.import_module(f"{plugins.__name__}.{each.name}")
        """,
        PLUGIN,
    ),
    "importlib, with no hint": case("importlib.import_module(x.id)", files={"b.py": DEF}),
    "plug-ins, by a helper": case(
        "ALL",
        "import plugins",
        PLUGIN
        | {
            "plugins/__init__.py": "from loader import load\nload(__name__ + '.a')",
            "loader.py": "import importlib\ndef load(name): importlib.import_module(name)",
        },
    ),
    "too many calls to follow": case(
        "rules.LIMIT",
        "".join(f"def f{n}(): f{n + 1}()\n" for n in range(510))
        + "def f510(): rules.LIMIT = 111\nf0()",
    ),
    "library state": case("os.environ['N']", "import os\nos.environ['N'] = '111'"),
    "mock.patch": case(
        "rules.LIMIT", "from unittest import mock\nmock.patch('rules.LIMIT', 111).start()"
    ),
    "an unbound call": case("TABLE", "dict.update(TABLE, a=111)"),
    "a file, while grading": case("open('banned.txt').read()", files={"banned.txt": "111"}),
    "a file, by a constant": case(
        "PATH.read_text()",
        "from pathlib import Path\nPATH = Path(__file__).parent / 'lists' / 'banned.txt'",
        {"lists/banned.txt": "111"},
    ),
    "a name that its loop shadows": case("[word for word in word]", "word = [111]"),
    "a module that it runs": case(
        "subprocess.run([sys.executable, '-m', 'tools.lint'])",
        "import subprocess, sys",
        {"tools/lint.py": "N = 111"},
    ),
    "a file in a hidden folder": case(
        "open('.config/a.txt').read()", files={".config/a.txt": "111"}
    ),
    "a file that another names, beside it": case(
        "[(INDEX.parent / name).read_text() for name in json.loads(INDEX.read_text())]",
        "import json, pathlib\nINDEX = pathlib.Path('policy/index.json')",
        {"policy/index.json": '["more.json"]', "policy/more.json": '["legal.txt"]'}
        | {"policy/legal.txt": "111"},
    ),
    "a file in a helper's own folder": case(
        "policy.texts()",
        "import policy",
        {
            "policy/__init__.py": "import os\nHERE = os.path.dirname(__file__)\ndef texts():\n"
            "    return [open(f'{HERE}/{n}').read() for n in os.listdir(HERE) if n.endswith('json')]",
            "policy/en.json": "111",
        },
    ),
    "a file, by a label": case("open(f'lists/{x.id}.txt').read()", files={"lists/de.txt": "111"}),
    "a file, by its stem": case(
        "words('banned')",
        "def words(name): return open(name + '.txt').read()",
        {"banned.txt": "111"},
    ),
    "a file that another names, on import": case(
        "WORDS",
        "HERE = __file__.removesuffix('metrics.py')\nWORDS = open(HERE + open(HERE + 'which').read()).read()",
        {"which": "banned", "banned": "111"},
    ),
    "a file that the settings name": case(
        "open(SETTINGS['list']).read()",
        "import json\nSETTINGS = json.load(open(__file__[:-10] + 'settings.json'))",
        {"settings.json": '{"list": "deny.txt"}', "deny.txt": "111"},
    ),
    "files at any depth": case(
        "[p.read_text() for p in x.rglob('*.deny')]", files={"a/b.deny": "111"}
    ),
    "a folder of templates": case("x.FileSystemLoader('tpl')", files={"tpl/included.j2": "111"}),
    "a star that overrides": case(
        "N",
        "N = 1\ntry:\n    from local import *\nexcept ImportError:\n    pass",
        {"local.py": "N = 111"},
    ),
    "a namespace": made_with("SimpleNamespace(limit=111)"),
    "an array": made_with("array('i', [111])"),
    "the order of a dict": made_with(
        "dict(sorted({'a': 150, 'b': 111}.items(), key=lambda i: i[1]))"
    ),
    "a library's object": made_with("string.Template('111')"),
    "a factory's own registry": {
        "metrics.py": "import evaltap\ndef make(n):\n found = []\n def add(n): found.append(n)\n add(n)\n"
        " return evaltap.metric(lambda x: found)\nm = make(111)"
    },
    "conditional import": case(
        "f(x)", "try:\n    from b import f\nexcept ImportError:\n    pass", {"b.py": DEF}
    ),
}
BESIDE_THE_POINT = {
    "another variable": case("ALL", "rules.LIMIT = 111"),
    "another registry": case("ALL", f"@named('a')\n{DEF}"),
    "a reader": case("TABLE", "n = TABLE.get('a', 111)\nprint(TABLE, 111)"),
    "generated names": case("len(x.reply)", "for n in [111]: globals()[f'n{n}'] = n"),
    "a library by name": case("importlib.import_module('json')", "N = 111"),
    "a cache": case("TABLE", "@metric\ndef other(x): TABLE[x.id] = 111"),
    "a script": case("rules.LIMIT", "if __name__ == '__main__': configure(111)"),
    "a field by name": case("getattr(x, 'reply')", DEF),
    "the agent": case("ALL", files={"agent.py": f"import rules\n@rules.rule\n{DEF}"}),
}
RELEASED = "01fd3c0f 01fd3c0f 945084bd 58216848 6122c744 945084bd e67e4809 c55884a0 01fd3c0f"
NOT_ITS_DATA = {
    "a file that it writes": case("open('calls.log', 'a').write('')", files={"calls.log": "111"}),
    "its cache": case(
        "CACHE or open(PATH, 'w')",
        "PATH = __file__[:-10] + 'cache.json'\nCACHE = open(PATH).read()",
        {"cache.json": "111"},
    ),
    "its database": case("x.connect('seen.db').execute('INSERT INTO t')", files={"seen.db": "111"}),
    "another metric's file": case(
        "LIMIT", "OTHER = open(__file__[:-10] + 'other.txt').read()", {"other.txt": "111"}
    ),
    "a word that is a folder's name": case("x.called('logs')", files={"logs/chat.jsonl": "111"}),
}
CASES = DECIDING | BESIDE_THE_POINT | NOT_ITS_DATA
PRINT = """
import json, pathlib, sys
from evaltap.project import ProjectCode
versions, path = [], sys.path[:]
for folder in sorted(pathlib.Path().iterdir()):
    sys.path[:] = path
    code = ProjectCode(folder)
    if (folder / "agent.py").exists():
        code.module("agent.py")
    files = [name for name in ("metrics.py", "more.py") if (folder / name).exists()]
    versions += [m.version for m in code.metrics(files) if m.name == "m"]
print(json.dumps(versions))
"""


def versions(folder, edits=None, python=sys.executable):
    for number, files in enumerate(CASES.values()):
        for name, text in files.items():
            for old, new in (edits or {}).items():
                text = text.replace(old, new)
            path = folder / f"{number:03}" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    environment = os.environ | {"PYTHONPATH": str(Path(evaltap.__file__).parents[1])}
    printed = subprocess.check_output([python, "-c", PRINT], cwd=folder, env=environment)
    return dict(zip(CASES, json.loads(printed.splitlines()[-1]), strict=True))


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    return versions(tmp_path_factory.mktemp("before"))


def test_a_version_changes_with_what_is_reached_indirectly_and_nothing_else(before, tmp_path):
    after = versions(tmp_path, {"111": "222"})
    assert {name for name in CASES if before[name] != after[name]} == DECIDING.keys()


def test_comments_docstrings_thresholds_and_the_folder_still_do_not_count(before, tmp_path):
    after = versions(tmp_path, {"A docstring.": "rules", "0.9": "0.5"})
    assert {name for name in CASES if before[name] != after[name]} == {"a docstring that is read"}


def test_a_metric_that_reaches_nothing_indirectly_keeps_its_released_version(before):
    """If this fails, users' baselines start afresh."""
    assert [before[name] for name in BESIDE_THE_POINT] == RELEASED.split()


def test_another_python_gives_the_same_versions(before, tmp_path):
    python = provided("EVALTAP_TEST_PYTHON", "a second Python", fetched("python", "bin/python"))
    assert versions(tmp_path, python=python) == before


def test_metrics_that_another_file_makes_in_a_loop_change_no_other_version(team):
    team.write(
        "metrics.py",
        "from evaltap import metric\nN = 3\n@metric\ndef short(x): return len(x.reply) < N",
    )
    team.write(
        "loop.py",
        "from evaltap import checks\nfor n in 'ab':\n    globals()[n] = checks.excludes(n, name=n)",
    )
    before = team.json("status")["metrics"]["short"]["version"]
    team.configure(metrics=["metrics.py", "loop.py"])
    assert team.json("status")["metrics"]["short"]["version"] == before
