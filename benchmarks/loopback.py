"""A Dask cluster on this machine, for benchmarks and tests."""

from typing import Any


def dask_cluster(workers: int, **options: Any) -> Any:
    """Any other way to start it opens sockets beyond loopback."""
    from distributed import LocalCluster  # Other suites run without the extra.

    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=0,
        processes=True,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        **options,
    )
