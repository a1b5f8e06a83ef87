"""The entry point. pytest loads it into every suite, so it imports nothing until it is asked to."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("evaltap")
    group.addoption("--evaltap", action="store_true", help="Run each golden case as a test.")
    group.addoption(
        "--evaltap-judge-budget",
        type=float,
        metavar="USD",
        help="The most to spend on judges, in place of `judge.run_budget_usd`.",
    )
    parser.addini("evaltap_config", "The evaltap.yaml whose golden cases are part of this suite.")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("evaltap") or config.getini("evaltap_config"):
        from evaltap_service.release.pytest_plugin.suite import Suite

        config.pluginmanager.register(Suite(config))
