"""A search's options, and what they allow on one problem."""

from dataclasses import dataclass, replace
from typing import Literal

from solvers.path.problem import Problem
from solvers.subsets.criteria import Criterion
from solvers.subsets.fits import Terms
from solvers.types.errors import Refusal, nearest, quoted

Kind = Literal["best_subset", "forward", "backward", "stepwise", "purposeful"]


@dataclass(frozen=True)
class Search:
    """`force` names terms that every model has. With no criterion, one is chosen to suit the problem."""

    kind: Kind = "best_subset"
    criterion: Criterion | None = None
    force: tuple[str, ...] = ()
    max_terms: int | None = None
    p_enter: float = 0.05
    p_remove: float = 0.1
    time_limit: float = 30.0  # seconds


@dataclass(frozen=True)
class Rules:
    """`margins` pairs each interaction with the terms that must be in a model that has it."""

    forced: Terms
    most: int
    p_enter: float
    p_remove: float
    margins: tuple[tuple[int, Terms], ...]

    def margins_of(self, terms: Terms) -> Terms:
        return Terms().union(*(parents for term, parents in self.margins if term in terms))

    def closed(self, terms: Terms) -> Terms:
        return terms | self.margins_of(terms)


def rules_of(problem: Problem, search: Search) -> Rules:
    encoding, study = problem.layout.encoding, problem.sample.study
    positions = {name: at for at, name in enumerate(encoding.term_names)}
    for at, name in enumerate(search.force):
        if name not in positions:
            hint = nearest(name, positions) or " Terms are forced in whole, and must be among the features."
            raise Refusal(f"There is no term {quoted([name])}.{hint}", "force", at)
    # As in R, `step` keeps an interaction's margins with it, and `leaps` tries every subset.
    reads = {at: set(encoder.sources) for at, encoder in encoding.encoders.items()}
    crossed = [at for at, sources in reads.items() if len(sources) > 1 and search.kind != "best_subset"]
    if crossed:
        reads |= {at: {name} for at, name in enumerate(encoding.features) if isinstance(name, str)}
    margins = tuple((at, Terms(other for other in reads if reads[other] < reads[at])) for at in crossed)
    most = len(positions) if search.max_terms is None else min(search.max_terms, len(positions))
    rules = Rules(
        Terms(positions[name] for name in search.force), most, search.p_enter, search.p_remove, margins
    )
    rules = replace(rules, forced=rules.closed(rules.forced))
    if len(rules.forced) > most:
        raise Refusal(f"{len(rules.forced)} terms are forced in, which is more than max_terms.", "max_terms")
    categories = [at for at in encoding.encoders if encoding.span(at) in problem.layout.categories]
    if not study.intercept and len(categories) > 1 and categories[0] not in rules.forced:
        raise Refusal(
            f"With no intercept, the levels of {quoted([encoding.term_names[categories[0]]])} stand in for "
            "it, and the other categories are measured from them. Add it to force, or fit an intercept.",
            "intercept",
        )
    return rules
