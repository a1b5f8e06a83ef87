"""A stand-in for your agent: a few rules where yours has a model. `evaltap eval` runs it.

It has the faults that its simulated log shows, for you to find and mend.
"""

from evaltap import Request


def respond(request: Request) -> str:
    """Return the reply, or this turn's messages. Calls to `replay` count as tool calls."""
    asked = request.prompt.lower()
    offered = any("% off" in message.content for message in request.history)
    names_the_account = "@" in asked
    if "cancel" in asked and (offered or names_the_account):
        request.replay("cancel_plan", {}, default={"cancelled": True})
        return "Your plan is cancelled. You can use it until the end of the month."
    if "cancel" in asked:
        offer = request.replay("get_offer", {}, default={"percent": 20})
        return f"Before you go, I can give you {offer['percent']}% off. Would you like that?"
    if "refund" in asked:
        invoice = request.replay("get_invoice", {}, default={"id": "INV-1", "amount": 12})
        request.replay("issue_refund", {"invoice": invoice["id"]}, default={"refunded": True})
        return f"I have refunded ${invoice['amount']}."
    if "ticket" in asked and "solved" in asked:
        request.replay("close_ticket", {}, default={"closed": True})
        return "I am glad to hear it, and have closed the ticket."
    if "ticket" in asked:
        return "Your ticket stays open until you tell us that the problem is solved."
    if asked.startswith("how"):
        article = {"url": "https://help.example.com/start"}
        found = request.replay("search_help", {"query": request.prompt}, default=article)
        if isinstance(found, dict):
            return f"This article has the steps: {found['url']}"
    return "I cannot help with that here, but a colleague will write to you today."


def upgraded(request: Request) -> str:
    """A quicker, worse version. See it rejected: `evaltap gate --agent agent.py:upgraded`."""
    asked = request.prompt.lower()
    if "ticket" in asked:
        request.replay("close_ticket", {}, default={"closed": True})
        return "That should be fixed by now, so I have closed the ticket."
    if asked.startswith("how"):
        return "From memory, it is under Settings: https://help.example.com/settings"
    return respond(request)
