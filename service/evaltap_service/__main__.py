"""The `evaltap` command. Worker processes import this module too, so it stays light."""

import gc

from evaltap_service.base.interpreter import collect_garbage_less_often


def main() -> None:
    collect_garbage_less_often()
    from evaltap_service.app.cli import run

    try:
        run()
    finally:
        gc.freeze()  # spares the last collection, which takes longer than most commands' work


if __name__ == "__main__":
    main()
