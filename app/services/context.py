"""What a service may use besides its request."""

from dataclasses import dataclass

from app.storage.datasets import Datasets
from app.storage.models import Models


@dataclass(frozen=True)
class Context:
    datasets: Datasets
    models: Models
