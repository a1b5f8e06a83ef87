"""A stand-in for a judge, so that the demo can show a screen with no key. It is sampled as one is."""

from evaltap import Exchange, Verdict, metric


@metric(sampled=True, sample_rate=0.1, when=lambda x: x.prompt.startswith("How"))
def answers_the_question(x: Exchange) -> Verdict:
    is_answered = "https://" in x.reply and not x.reply.endswith("-guide")
    return Verdict(passed=is_answered, reason="" if is_answered else "the customer is no wiser")
