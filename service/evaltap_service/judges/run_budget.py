"""The cap on what one command spends on judges and other models. It needs no store."""

import threading

from evaltap.judging.model import Answer, JudgeModel, ModelError
from evaltap.judging.pricing import most_tokens
from evaltap.judging.prompt import Question
from evaltap.judging.retrying import with_retries
from evaltap.verdict import ModelCall, Verdict
from evaltap_service.base.errors import OverBudget, Unavailable
from evaltap_service.base.wording import counted, dollars
from evaltap_service.project import Project


class RunBudget:
    def __init__(
        self, project: Project, cap: float | None = None, flag: str = "--judge-budget"
    ) -> None:
        """`cap` is the value of `flag`, if that was given."""
        self.cap = project.settings.judge.run_budget_usd if cap is None else cap
        self.spent, self.calls = 0.0, 0
        self.reached = False
        """A call has been refused, and so will every later one be."""
        self._project, self._flag = project, flag
        self._in_flight: list[float] = []
        self._changed = threading.Condition()

    @property
    def refusal(self) -> str:
        return (
            f"the cap of {dollars(self.cap)} on judges cannot pay for another call; "
            f"raise it with {self._flag} or `judge.run_budget_usd`"
        )

    def reserve(self, most: float) -> bool:
        """Calls in flight usually cost far less than they reserved, so wait before refusing."""
        with self._changed:
            while not self.reached:
                if self.spent + sum(self._in_flight) + most <= self.cap:
                    self._in_flight.append(most)
                    return True
                if self._in_flight:
                    self._changed.wait()
                else:
                    self.reached = True
            return False

    def record_cost(self, reserved: float, cost: float) -> None:
        with self._changed:
            self._in_flight.remove(reserved)
            self.spent += cost
            self.calls += 1
            self._changed.notify_all()

    def ask(self, model: JudgeModel, question: Question) -> Answer:
        """For a call that is no judge's verdict. Raises OverBudget, or ModelError."""
        price = self._project.price_of(model)
        cost = reserved = price.of(most_tokens(question), model.most_output_tokens)
        if not self.reserve(reserved):
            raise OverBudget(self.refusal)
        call = ModelCall()
        try:
            answer = model.ask(question)
            call = answer.call
        except ModelError as error:
            call = error.call
            raise
        finally:
            if call.input_tokens is not None:
                cost = price.of(call.input_tokens, call.output_tokens or 0)
            self.record_cost(reserved, cost)
        return answer

    def ask_with_retries(self, model: JudgeModel, question: Question) -> Answer:
        """Raises Unavailable."""
        answers = []

        def attempt() -> Verdict:
            try:
                answers.append(self.ask(model, question))
            except OverBudget as refusal:
                raise Unavailable(str(refusal)) from None
            except ModelError as error:
                return Verdict(reason=str(error), ungraded="error", call=error.call)
            return Verdict(passed=True)

        last = with_retries(attempt)
        if not answers:
            raise Unavailable(last.reason)
        return answers[0]

    def require_enough(self) -> None:
        """For a command whose answer cannot be trusted once a verdict is missing."""
        if self.reached:
            raise Unavailable(self.refusal)


def describe_spend(spent: float, calls: int, cap: float) -> str:
    return f"Judges cost {dollars(spent)} in {counted(calls, 'call')}; the cap is {dollars(cap)}."
