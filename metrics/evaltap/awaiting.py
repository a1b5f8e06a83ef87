"""Call an async function from synchronous code, or any function with a time limit."""

import inspect
import threading
from collections.abc import Awaitable, Callable
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

_starting = threading.Lock()


def within_seconds(seconds: float, function: Callable[[], T]) -> T:
    """The result, or TimeoutError. A thread cannot be killed, so a late one is left behind."""
    from concurrent.futures import Future

    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future.result(seconds)


def resolved(value: Any) -> Any:
    """The value itself or, if it is awaitable, its result."""
    if not inspect.isawaitable(value):
        return value
    import asyncio

    with _starting:
        loop = _shared_loop()
    result, error = asyncio.run_coroutine_threadsafe(_outcome(value), loop).result()
    if error is not None:
        raise error
    return result


async def _outcome(awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    try:
        return await awaitable, None
    except BaseException as error:  # a SystemExit would otherwise stop the shared loop
        return None, error


@cache
def _shared_loop() -> "asyncio.AbstractEventLoop":
    # One loop for the life of the process: users' async clients bind to the first that they meet.
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="evaltap-async", daemon=True).start()
    return loop
