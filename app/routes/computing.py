"""The routes that compute. A new one is a line here, a request, a service, an answer and examples."""

from typing import Any

from fastapi import APIRouter

from app.routes.operation import Operation
from app.schemas.answers import CvAnswer, FitAnswer, PathAnswer
from app.schemas.comparison import CompareAnswer, CompareRequest
from app.schemas.model import PredictAnswer, PredictRequest
from app.schemas.requests import CvRequest, FitRequest, PathRequest
from app.schemas.selection import SelectAnswer, SelectRequest
from app.schemas.trust_answers import (
    BiasVarianceAnswer,
    DiagnosticsAnswer,
    InferenceAnswer,
    PosteriorAnswer,
    StabilityAnswer,
)
from app.schemas.trust_requests import (
    BiasVarianceRequest,
    InferenceRequest,
    PosteriorRequest,
    StabilityRequest,
)
from app.services.comparison import run_compare
from app.services.fitting import run_cv, run_fit, run_path
from app.services.models import run_predict
from app.services.selection import run_select
from app.services.trust import run_bias_variance, run_diagnostics, run_inference, run_posterior, run_stability

OPERATIONS: list[Operation[Any]] = [
    Operation("cv", "Fitting", "Choose lambda by cross-validation", CvRequest, run_cv, CvAnswer),
    Operation("fit", "Fitting", "Fit one model", FitRequest, run_fit, FitAnswer),
    Operation("path", "Fitting", "Trace the regularization path", PathRequest, run_path, PathAnswer),
    Operation("select", "Choosing", "Select a subset of terms", SelectRequest, run_select, SelectAnswer),
    Operation("compare", "Choosing", "Compare methods", CompareRequest, run_compare, CompareAnswer),
    Operation("diagnostics", "Trust", "Diagnose a fit", FitRequest, run_diagnostics, DiagnosticsAnswer),
    Operation("inference", "Trust", "Test after selection", InferenceRequest, run_inference, InferenceAnswer),
    Operation("stability", "Trust", "Find stable features", StabilityRequest, run_stability, StabilityAnswer),
    Operation("posterior", "Trust", "Give the posterior", PosteriorRequest, run_posterior, PosteriorAnswer),
    Operation(
        "bias-variance",
        "Trust",
        "Split test error into bias and variance",
        BiasVarianceRequest,
        run_bias_variance,
        BiasVarianceAnswer,
    ),
    Operation("predict", "Models", "Predict with a model", PredictRequest, run_predict, PredictAnswer),
]

BY_NAME = {operation.name: operation for operation in OPERATIONS}

router = APIRouter()
for operation in OPERATIONS:
    operation.add_to(router)
