"""The application factory."""

import gc
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import cache, partial

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.datastructures import State
from threadpoolctl import threadpool_limits

from app import __version__
from app.cluster.choice import workplace
from app.gate.access import Access
from app.gate.metrics import Metrics
from app.gate.middleware import Gate
from app.logs import log_error
from app.problems import answer_with_problems
from app.routes import computing, datasets, export, health, jobs, models, swagger
from app.routes.openapi import PROBLEMS, complete_openapi
from app.routes.shortcut import Shortcut
from app.services.context import Context
from app.settings import Settings
from app.storage.converter import Converter
from app.storage.jobs import Job, Jobs
from app.storage.store import Store
from app.work.budget import Budget
from app.work.pool import Pool
from app.work.quick import Quick
from app.work.runner import Runner
from solvers.warm_up import warm_up

DESCRIPTION = """
Shrinkage regression: ridge, lasso, elastic net and their descendants, for least squares and generalized
linear models. Every solution comes with `kkt`, a certificate of how near the optimum it is.

To try it, open **POST /v1/cv** and press **Execute**.
"""


def prepare(budget: Budget) -> None:
    try:
        warm_up()
    except Exception as error:
        log_error("kernels_failed", error)
        raise
    gc.freeze()  # What is loaded by now lives for ever, and would make each full collection slow.
    budget.settle()


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    # The solvers split work over the cores themselves, and BLAS's own threads would fight theirs.
    threadpool_limits(1, "blas")
    state = app.state
    with Converter() as state.converter, ThreadPoolExecutor(1, "warm-up") as warmer:
        state.warming = warmer.submit(prepare, state.pool.budget)
        state.runner.start()
        try:
            yield
        finally:
            state.runner.close()
            state.pool.close()


def equip(state: State, settings: Settings) -> None:
    """Gives the routes what they work with."""

    def perform(job: Job, body: bytes) -> bytes:
        with at_workplace():
            return computing.BY_NAME[job.operation].run(body, state.context_for(job.owner))

    store, budget = Store(settings.store, settings.cache_bytes), Budget(settings.max_memory_bytes)
    at_workplace = workplace(settings.scheduler, store)
    state.settings, state.context_for = settings, cache(partial(Context.of, store))
    state.jobs, state.metrics = Jobs(store, settings.job_keep_seconds), Metrics()
    state.pool = pool = Pool(settings, budget)
    state.runner = runner = Runner(state.jobs, settings, budget, perform, state.metrics.count_run)
    state.quick = Quick(pool, lambda: state.warming.done() and not (pool.long.running or runner.runs))
    follow = state.metrics.follow
    follow("requests_running", "Requests that hold a worker.", lambda: pool.short.running + pool.long.running)
    follow(
        "requests_waiting",
        "Requests that wait for one.",
        lambda: len(pool.short.waiting) + len(pool.long.waiting),
    )
    follow("jobs_running", "Jobs that this process runs.", lambda: len(runner.runs))
    follow("memory_reserved_bytes", "The estimated needs of running work.", lambda: budget.reserved)
    follow("memory_limit_bytes", "SHRINKD_MAX_MEMORY_BYTES.", lambda: budget.limit)


def create_app(settings: Settings | None = None) -> FastAPI:
    app = FastAPIOffline(
        title="shrinkd",
        version=__version__,
        description=DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        docs_url=None,
        static_url=swagger.STATIC,
        generate_unique_id_function=lambda route: route.name,
    )
    equip(app.state, settings or Settings())
    app.add_middleware(Shortcut, router=computing.router)
    app.add_middleware(Gate, access=Access(app.state.settings), metrics=app.state.metrics)
    for router in (computing.router, models.router, export.router, datasets.router, jobs.router):
        app.include_router(router, responses=PROBLEMS)
    app.include_router(health.router)
    app.include_router(swagger.router)
    answer_with_problems(app)
    complete_openapi(app)
    return app
