"""Methods of inference that count, or limit, what they answer."""

from types import SimpleNamespace

from pdatalog.infer.elimination import elimination
from pdatalog.infer.problem import TooHard


class Counted:
    """`answered` is the number of batches to which the method gave an exact answer."""

    def __init__(self, method):
        self._method, self.answered = method, 0

    def __call__(self, batch, solver):
        plan = self._method(batch, solver)

        def evaluate():
            found = plan.evaluate()
            self.answered += not found.method.all()
            return found

        return SimpleNamespace(cost=plan.cost, evaluate=evaluate)


def only_small(batch, solver):
    if batch.problem.program.rule_count > 5:
        raise TooHard("fewer rules")
    return elimination(batch, solver)
