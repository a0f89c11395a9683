import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("workers"))
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        # Even without a dashboard the scheduler serves HTTP, by default on every interface.
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(
        n_workers=2, threads_per_worker=1, local_directory=folder, silence_logs=50, **options
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client
