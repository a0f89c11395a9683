"""The estimator protocol: parameters, and a fitted state that is only ever replaced whole.

A model's state is its `__dict__`. A method that changes the model is `all_or_nothing`: it works on a draft,
one such method at a time, and then swaps the dict in one step. Every other public method runs on a
`snapshot`, which keeps the dict that was current when the call began. So a call sees the model before or
after another thread's change, never between, and a reader never waits for a writer.

This holds as long as a draft leaves alone whatever the earlier state can see of the objects that they share.
"""

import functools
import inspect
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

from fastclf.kernels._runtime.threads import thread_count

from .sklearn_hooks import SklearnProtocol
from .targets import require_aligned

Method = TypeVar("Method", bound=Callable[..., Any])
Model = TypeVar("Model")

# Kept apart from the models, whose state must pickle. A forked child lacks the threads that held them.
_writer_locks: "weakref.WeakKeyDictionary[Any, threading.RLock]" = weakref.WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_writer_locks.clear)


def snapshot(model: Model) -> Model:
    """The model as it is now, which later changes do not reach. Nothing is copied.

    A function that asks a model more than one thing asks its snapshot. Other libraries' models pass through.
    """
    if not isinstance(model, BaseEstimator):
        return model
    view = object.__new__(type(model))
    view.__dict__ = model.__dict__
    return view


def _on_a_snapshot(method: Method) -> Method:
    @functools.wraps(method)
    def read(self: "BaseEstimator", /, *args: Any, **kwargs: Any) -> Any:
        view = object.__new__(type(self))  # as `snapshot`, whose call would be felt on a single row
        view.__dict__ = self.__dict__
        result = method(view, *args, **kwargs)
        return self if result is view else result

    return cast(Method, read)


def _exclusive(method: Method) -> Method:
    """Marks a method that replaces the state. It waits for others that do, so that no change is lost."""

    @functools.wraps(method)
    def write(self: "BaseEstimator", /, *args: Any, **kwargs: Any) -> Any:
        with _writer_locks.setdefault(self, threading.RLock()):
            return method(self, *args, **kwargs)

    vars(write)["replaces_state"] = True
    return cast(Method, write)


def all_or_nothing(fit: Method) -> Method:
    """Run a method that fits on a draft of the model, and adopt the draft only if the method returns.

    The draft starts unfitted. A warm start finds the earlier fit in `self._previous`.
    """

    names = list(inspect.signature(fit).parameters)[1:]

    @functools.wraps(fit)
    def fit_draft(self: "BaseEstimator", *args: Any, **kwargs: Any) -> Any:
        thread_count(1 if self.n_jobs is None else self.n_jobs)  # refuses a bad one before any work
        if self._estimator_type is not None:  # the others ignore y
            require_aligned(**dict(zip(names, args, strict=False)) | kwargs)
        given = {name: value for name, value in self._given().items() if not name.endswith("_")}
        draft = object.__new__(type(self))
        vars(draft).update(given, _previous=self)
        result = fit(draft, *args, **kwargs)
        vars(draft).pop("_previous", None)  # gone already if the method called another that fits
        draft._learned = frozenset(vars(draft).keys() - given.keys() | {"_learned"})
        self.__dict__ = vars(draft)
        return self if result is draft else result

    return _exclusive(cast(Method, fit_draft))


_signature = functools.lru_cache(64)(inspect.signature)


def defaults_of(cls: type) -> dict[str, Any]:
    parameters = list(_signature(cls.__init__).parameters.values())[1:]  # type: ignore[misc]
    return {p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


class BaseEstimator(SklearnProtocol):
    """`__init__` only stores parameters."""

    n_jobs: int | None
    _previous: Any
    _learned: frozenset[str] = frozenset()  # the names of the attributes that fitting set

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.partition(".")[0] != "fastclf":  # a user's own method may fit the model itself
            return
        for name, member in list(vars(cls).items()):
            is_public = inspect.isfunction(member) and not name.startswith("_")
            if is_public and not hasattr(member, "replaces_state"):
                setattr(cls, name, _on_a_snapshot(member))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, by name."""
        return {name: getattr(self, name) for name in sorted(defaults_of(type(self)))}

    @_exclusive
    def set_params(self, **params: Any) -> Self:
        """Change the constructor's arguments, and return the model."""
        known = defaults_of(type(self))
        for name in params.keys() - known.keys():
            raise ValueError(
                f"Invalid parameter {name!r} for estimator {self!r}. Valid parameters are: {sorted(known)}."
            )
        self.__dict__ = vars(self) | params
        return self

    def __repr__(self) -> str:
        given, defaults = self.get_params(deep=False), defaults_of(type(self))
        changed = [
            f"{name}={given[name]!r}" for name in defaults if repr(given[name]) != repr(defaults[name])
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def _given(self) -> dict[str, Any]:
        """The parameters, and whatever else was set from outside."""
        return {name: value for name, value in vars(self).copy().items() if name not in self._learned}
