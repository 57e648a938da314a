"""The application factory."""

from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from app import __version__
from app.errors import answer_with_problems
from app.routes import datasets, health
from app.settings import Settings
from app.storage.datasets import Datasets
from app.storage.store import Store


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    with ThreadPoolExecutor(app.state.settings.workers, "request") as app.state.pool:
        app.state.warming = app.state.pool.submit(lambda: None)
        yield


def create_app(settings: Settings | None = None) -> FastAPI:
    app = FastAPIOffline(
        title="shrinkd",
        version=__version__,
        lifespan=lifespan,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
    )
    app.state.settings = settings or Settings()
    app.state.datasets = Datasets(Store(app.state.settings.store))
    answer_with_problems(app)
    app.include_router(datasets.router)
    app.include_router(health.router)
    return app
