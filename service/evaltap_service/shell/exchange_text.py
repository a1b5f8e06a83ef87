"""Format an exchange for reading in a terminal."""

from evaltap.escapes import readable
from evaltap.exchange import Exchange
from evaltap.messages import Message
from evaltap_service.base.wording import counted, one_line
from evaltap_service.shell.terminal import show, styled


def show_transcript(x: Exchange, *, with_history: bool = False, spaced: bool = True) -> None:
    facts = [
        f"{x.timestamp:%Y-%m-%d %H:%M:%S} UTC",
        x.conversation_id and f"conversation {x.conversation_id}",
        *(f"{name}={value}" for name, value in x.labels.items()),
    ]
    show(styled(x.id, "bold"), styled(f"  {'  '.join(filter(None, facts))}", "dim"))
    if x.system:
        _line("system", one_line(x.system), "dim")
    if x.history and not with_history:
        _line("history", counted(len(x.history), "earlier message"), "dim")
    for message in (x.history if with_history else []) + x.messages:
        _print_message(message)
    for label, text in (("error", x.error), ("omitted", x.omitted), ("history", x.history_omitted)):
        if text:
            _line(label, text, "yellow")
    if spaced:
        show("")


def _print_message(message: Message) -> None:
    if message.role == "tool":
        label, style = ("failed", "red") if message.error else ("result", "dim")
        _line(label, one_line(readable(message.error or message.content), 160), style)
    elif message.content:
        speaker = "agent" if message.role == "assistant" else message.role
        text = readable(message.content.strip())
        _line(speaker, text if len(text) <= 2000 else f"{text[:2000]}…", "cyan")
    for call in message.tool_calls:
        _line(
            "calls",
            f"{call.function.name} {one_line(readable(call.function.arguments), 160)}",
            "magenta",
        )


def _line(label: str, text: str, style: str) -> None:
    show(styled(f"  {label:<8}", style), text.replace("\n", "\n" + " " * 10))
