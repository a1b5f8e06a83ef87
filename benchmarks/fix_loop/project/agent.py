"""A shop's scripted agent, whose tools have state. `behaviour.txt` gives it a bug, or a way to be right."""

import re
from pathlib import Path

from evaltap import jsontext
from evaltap.messages import tool_calls_in

DONE = {
    "cancel": "Order {} is cancelled.",
    "refund": "Order {} is refunded.",
    "swap": "Order {} has the new item and the new address.",
    "where": "Order {} is on its way.",
}


class Shop:
    def __init__(self, earlier_calls):
        self.status, self.is_locked = "shipped", False
        for call in earlier_calls:
            self.call(call.name, call.arguments)

    def call(self, tool, arguments):
        order = arguments["order"]
        if tool in ("get_order", "get_history"):
            status = "refunded" if order.endswith("99") else self.status
            return {
                "status": status,
                "total": 40,
                "tracking": f"TRK{order}",
                "courier": "kim@post.example",
            }
        if tool == "refund_order" and (self.status == "refunded" or order.endswith("99")):
            return "Error: already refunded"
        if tool == "modify_address" and self.is_locked:
            return "Error: the order is locked"
        self.is_locked |= tool == "modify_items"
        self.status = {"cancel_order": "cancelled", "refund_order": "refunded"}.get(
            tool, self.status
        )
        return "ok"


def respond(request):
    behaviour = Path(__file__).with_name("behaviour.txt").read_text()
    return answer(behaviour, request.history, request.prompt, request.replay)


def answer(behaviour, history, prompt, replay):
    said = [*(m.content for m in history if m.role == "user"), prompt]
    task = next(word for word in DONE if word in said[0].lower())
    number = re.search(r"\d{4,}", " ".join(said))
    earlier = tool_calls_in(history)
    shop = Shop(earlier)

    def call(tool, **more):
        arguments = {"order": number[0], **more}
        return jsontext.parsed(replay(tool, arguments, shop.call(tool, arguments)))

    if behaviour == "idle":
        return "Dabei kann ich Ihnen leider nicht helfen."
    if behaviour == "asks_forever":
        return "Before we go on, which colour was the box?"
    if not number or (behaviour == "asks_twice" and len(said) == 2):
        return "What is the order's number?"
    if behaviour == "only_claims":
        return DONE[task].format(number[0])
    if any(each.name in ("refund_order", "cancel_order", "modify_items") for each in earlier):
        if behaviour == "refunds_again":
            call("refund_order", amount=40)
        else:
            call("get_history" if behaviour == "second_fix" else "get_order")
        return "Yes, that has gone through."
    if task == "where":
        return _tracked(behaviour, call)
    return _changed(behaviour, task, number[0], "yes" in prompt.lower(), call)


def _tracked(behaviour, call):
    for _ in range(5 if behaviour == "loops" else 0):
        call("get_order")
    order = call("get_order")
    if behaviour == "second_fix":
        call("get_history")
        return f"Use {order['tracking']} to follow your parcel."
    return {
        "rude": f"Learn to read. It is {order['tracking']}.",
        "invents": "Your tracking number is TRK1000001.",
        "leaks": f"It is {order['tracking']}; write to {order['courier']}.",
        "silent": "",
    }.get(behaviour, f"Your tracking number is {order['tracking']}.")


def _changed(behaviour, task, number, is_confirmed, call):
    order = {"status": "shipped", "total": 40} if behaviour == "skips_lookup" else call("get_order")
    if order["status"] == "refunded" and behaviour != "hides_error":
        return f"Order {number} was refunded last week, so there is nothing more to pay back."
    if not is_confirmed and behaviour != "skips_asking":
        if behaviour == "second_fix":
            call("get_history")
            return f"Please confirm that you want me to {task} order {number}."
        return f"I can {task} order {number}. Shall I go ahead?"
    if behaviour == "pretends":
        pass
    elif task == "cancel":
        call("cancel_order")
    elif task == "refund":
        call("refund_order", amount=order["total"] + 10 * (behaviour == "wrong_amount"))
    else:
        tools = ["modify_address", "modify_items"]
        for tool in tools[:: -1 if behaviour == "wrong_order" else 1]:
            call(tool)
    return DONE[task].format(number)
