from evaltap import Verdict, metric


@metric
def polite(x):
    return Verdict(passed="rude" not in x.reply, reason=f"it said {x.reply}")


@metric(scope="conversation")
def whole(x):
    return "rude" not in " ".join(x.agent_said)
