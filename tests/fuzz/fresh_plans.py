"""Runs with no cached plan. Such a run is planned for its concrete shapes, whichever shapes came before it."""

from unittest import mock

from glbackend.core.lru_cache import LRUCache
from glbackend.executor.executor import Executor
from glbackend.runtime.symbolic.cache import SymbolicPlanCache


def disable_symbolic_plans():
    return mock.patch.object(SymbolicPlanCache, "instantiate", return_value=None)


def run_with_fresh_executor(session, input_feed):
    """Return the results of the first run of a new executor, which shares the compiled graph of `session`."""
    fresh_session = object.__new__(type(session))  # `copy.copy` would load the model again
    vars(fresh_session).update(vars(session), executor=Executor(session.backend, session.executor.graph))
    with disable_symbolic_plans():  # a Loop's body may have several shapes in one run
        return fresh_session.run(None, input_feed)


def call_with_fresh_plans(backend, function, *arguments):
    """Return `function(*arguments)` with an empty eager plan cache. The backend's own cache is left unchanged."""
    with mock.patch.object(backend, "_plans", LRUCache(64)), disable_symbolic_plans():
        return function(*arguments)
