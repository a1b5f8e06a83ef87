"""A team's own pytest suite."""

import os
import subprocess
import sys


def run_pytest(team, *arguments, code=0):
    """The plugin is loaded by its module alone, so it need not be installed."""
    plugin = "evaltap_service.release.pytest_plugin.hooks"
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", plugin, *arguments],
        cwd=team.folder,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200"},
        capture_output=True,
        text=True,
        timeout=150,
    )
    output = result.stdout + result.stderr
    assert result.returncode == code, output
    return output
