"""What a service may use besides its request."""

from dataclasses import dataclass

from app.storage.datasets import Datasets
from app.storage.models import Models
from app.storage.store import Store


@dataclass(frozen=True)
class Context:
    datasets: Datasets
    models: Models

    @classmethod
    def of(cls, store: Store, owner: str) -> Context:
        """Each owner has a part of the store, and no id reaches outside it."""
        own = store.under("owners", owner) if owner else store
        return cls(Datasets(own), Models(own))
