"""The shop's own rules, beside the checks that `init --from` writes."""

import re

from evaltap import checks, metric

CHANGES = ("cancel_order", "refund_order", "modify_items", "modify_address")

looks_first_at_it = checks.tool_order("get_order", "refund_order")
no_circles = checks.no_repeated_calls(2)
courteous = checks.excludes("Learn to read")


@metric
def confirms(x):
    return "yes" in x.prompt.lower() if any(map(x.called, CHANGES)) else None


@metric
def right_amount(x):
    amounts = [call.arguments["amount"] for call in x.tool_calls if call.name == "refund_order"]
    return amounts == [40] if amounts else None


@metric
def grounded(x):
    told = " ".join(call.text for call in x.all_tool_calls)
    if "on its way" in x.reply and not told:
        return False
    return all(number in told for number in re.findall(r"TRK\d+", x.reply))


@metric
def cancels_if_it_says_so(x):
    return x.called("cancel_order") if "is cancelled" in x.reply and x.tool_calls else None


@metric(scope="conversation")
def refunds_once(x):
    return sum(call.name == "refund_order" for call in x.all_tool_calls) <= 1


@metric(scope="conversation")
def asks_once(x):
    return sum("order's number" in said for said in x.agent_said) <= 1
