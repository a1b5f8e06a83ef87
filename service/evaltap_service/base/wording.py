"""Numbers and times as the terminal, the pages and the digest all write them."""

import os
import re
from datetime import UTC, datetime


def percent(rate: float | None) -> str:
    """Never rounded up to 100%: that would hide a failure."""
    if rate is None:
        return "-"
    return f"{min(rate, 0.999) if rate < 1 else rate:.1%}"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.4f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def when(epoch: float) -> str:
    return f"{datetime.fromtimestamp(epoch, UTC):%b %d %H:%M} UTC"


def duration(seconds: float) -> str:
    for length, unit in ((86400, "day"), (3600, "hour"), (60, "minute")):
        if seconds >= 2 * length:
            return counted(round(seconds / length), unit)
    return counted(round(seconds), "second")


def seconds(count: float) -> str:
    """A latency, in words."""
    return f"{count:.2g} s" if count < 10 else f"{count:,.0f} s"


def iso(epoch: float | None) -> str | None:
    return None if epoch is None else datetime.fromtimestamp(epoch, UTC).isoformat()


def one_line(text: str, width: int = 100) -> str:
    flat = " ".join(text[: width * 4].split())
    return flat if len(flat) <= width else f"{flat[: width - 1]}…"


def share(fraction: float, estimated: bool = False) -> str:
    """A share of the traffic, where a rare failure must not show as none."""
    return f"{'about ' * estimated}{fraction:.1%}" if fraction >= 0.001 else "<0.1%"


def markdown_text(text: str) -> str:
    """On one line, and with nothing that a renderer would take for markup, a link or a mention."""
    escaped = re.sub(
        r"[\\`*\[\]<>|~#!&$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split())
    )
    return escaped.replace("@", "@\u200b").replace("://", ":\u200b//")


def local_user() -> str:
    """Who is at this machine, for the record."""
    return os.environ.get("USER") or os.environ.get("USERNAME") or "someone local"


def with_interval(estimate: tuple[float, tuple[float, float]] | None) -> str:
    if estimate is None:
        return "-"
    return f"{percent(estimate[0])} ({' to '.join(map(percent, estimate[1]))})"


def size(count: float) -> str:
    """A number of bytes, in words."""
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.4g} {unit}"
        count /= 1024
    return f"{count:,.1f} TiB"


def is_release_label(label: str) -> bool:
    return bool(re.search("release|version|revision|build|commit|prompt|model", label.lower()))
