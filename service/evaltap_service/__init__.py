"""evaltap's command and service, over the `evaltap` library. Nothing here is public API."""
