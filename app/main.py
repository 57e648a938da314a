"""The application factory."""

import gc
import logging
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from time import monotonic

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from threadpoolctl import threadpool_limits

from app import __version__
from app.errors import answer_with_problems
from app.routes import computing, datasets, export, health, jobs, models
from app.routes.openapi import PROBLEMS, complete_openapi
from app.services.context import Context
from app.settings import Settings
from app.storage.converter import Converter
from app.storage.datasets import Datasets
from app.storage.jobs import Job, Jobs
from app.storage.models import Models
from app.storage.store import Store
from app.work.pool import Pool
from app.work.runner import Runner
from solvers.warm_up import warm_up

DESCRIPTION = """
Shrinkage regression: ridge, lasso, elastic net and their descendants, for least squares and generalized
linear models. Every solution comes with `kkt`, a certificate of how near the optimum it is.

To try it, open **POST /v1/cv** and press **Execute**.
"""

SWAGGER_UI = {
    "validatorUrl": None,  # The default sends the document's address to swagger.io.
    "tryItOutEnabled": True,
    "displayRequestDuration": True,
}


def prepare() -> None:
    try:
        warm_up()
    except Exception:
        logging.getLogger(__name__).exception("The kernels failed to load.")
        raise
    gc.freeze()  # What is loaded by now lives for ever, and would make each full collection slow.


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    # The solvers split work over the cores themselves, and BLAS's own threads would fight theirs.
    threadpool_limits(1, "blas")
    state = app.state

    def perform(job: Job, body: bytes) -> bytes:
        return computing.BY_NAME[job.operation].run(body, state.context)

    state.pool, state.runner = Pool(state.settings), Runner(state.jobs, state.settings, perform)
    with Converter() as state.converter, ThreadPoolExecutor(1, "warm-up") as warmer:
        state.warming = warmer.submit(prepare)
        state.runner.start()
        try:
            yield
        finally:
            state.runner.close(monotonic() + state.settings.drain_seconds)
            state.pool.close()


def create_app(settings: Settings | None = None) -> FastAPI:
    app = FastAPIOffline(
        title="shrinkd",
        version=__version__,
        description=DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        swagger_ui_parameters=SWAGGER_UI,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.settings = settings or Settings()
    store = Store(app.state.settings.store)
    app.state.datasets = Datasets(store)
    app.state.context = Context(app.state.datasets, Models(store))
    app.state.jobs = Jobs(store, app.state.settings.job_keep_seconds)
    for router in (computing.router, models.router, export.router, datasets.router, jobs.router):
        app.include_router(router, responses=PROBLEMS)
    app.include_router(health.router)
    answer_with_problems(app)
    complete_openapi(app)
    return app
