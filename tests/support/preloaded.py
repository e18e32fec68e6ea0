"""Imported by the tests' fork server alone, to load once what its workers share."""

import gc

import support.forks  # noqa: F401
from bondgate_contracts.identity.trust import WORKERS
from bondgate_policies import detectors
from bondgate_workers.catalog import worker_of

for role in WORKERS:
    worker_of(role)
detectors.warm()
gc.freeze()
