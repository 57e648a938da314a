"""Subset selection."""

from app.schemas.selection import SelectRequest
from app.services.answers import Json, fit_answer, folds_answer
from app.services.context import Context
from app.services.inputs import read_inputs
from solvers.subsets.fits import Subset
from solvers.subsets.rules import Search
from solvers.subsets.selection import select


def run_select(request: SelectRequest, context: Context) -> Json:
    """Searches among subsets of the features, and fits the chosen ones with no penalty.

    A term enters or leaves whole. A search too large to finish is refused, with the alternative.
    """
    inputs = read_inputs(request, context)
    limits = request.max_terms, request.p_enter, request.p_remove, request.time_limit
    search = Search(request.search, request.criterion, tuple(request.force), *limits)
    result = select(
        inputs.study, search, metric=request.metric, rule=request.rule, tolerance=request.tolerance
    )
    fit, names = fit_answer(result.fit, inputs), result.term_names

    def terms_of(model: Subset) -> list[str]:
        return [names[term] for term in sorted(model.terms)]

    steps = [
        {
            "action": step.action,
            "term": None if step.term is None else names[step.term],
            "selected": terms_of(step.model),
            "df": step.model.df,
            "deviance": step.model.deviance,
            "score": score,
            "se": se,
            "p_value": step.p_value,
        }
        for step, score, se in zip(result.steps, result.scores[:-1], result.errors[:-1], strict=True)
    ]
    matches = [at for at, step in enumerate(result.steps) if step.model.terms == result.chosen.terms]
    answer = {
        "warnings": result.notices,
        "search": search.kind,
        "criterion": result.criterion,
        "selected": terms_of(result.chosen),
        "score": result.scores[-1],
        "chosen_step": max(matches, default=None),
        **({"model_id": fit["model_id"]} if request.save else {}),
        "steps": steps,
        "fit": fit,
    }
    if (splits := result.splits) and (validation := result.validation):
        folds = folds_answer(splits.ids, splits.partition.count, validation.failures, validation.unconverged)
        answer |= {"metric": request.metric, "rule": request.rule, "null_score": validation.null_score}
        answer["folds"] = folds
    return answer
