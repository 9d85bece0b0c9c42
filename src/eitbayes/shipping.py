"""Sending tasks to other processes, which keep the large objects that many tasks share."""

import io
import pickle
import threading
from collections import Counter, deque
from collections.abc import Callable
from contextvars import ContextVar
from functools import cached_property
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

import cloudpickle

_KNOWN: WeakValueDictionary[str, "Shared"] = WeakValueDictionary()
# The objects of the latest tasks that differ, which keep alive all that they hold.
_RECENT: deque[dict[str, "Shared"]] = deque(maxlen=4)
_NEEDED: ContextVar[dict[str, "Shared"]] = ContextVar("what the task being read needs")
_USES, _COUNTING = Counter[str](), threading.Lock()


class Shared:
    """An object that is large and never changes, so that a worker need get it only once."""

    @cached_property
    def token(self) -> str:
        """What tasks call it."""
        return uuid4().hex

    @property
    def uses(self) -> int:
        """The total that `used` was given, here and in the tasks that workers have finished."""
        return _USES[self.token]

    def used(self, times: int) -> None:
        """Add to the `uses`."""
        with _COUNTING:
            _USES[self.token] += times


class Unknown(Exception):
    """A worker does not have the object with this token."""


def pack(task: Callable[[], Any], is_new: Callable[[str], bool]) -> bytes:
    """The task, with only the tokens of shared objects that are not new."""

    class Packer(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if not isinstance(value, Shared):
                return super().reducer_override(value)
            if is_new(value.token):
                return _rebuild, (type(value), vars(value).copy())
            return _recall, (value.token,)

    with io.BytesIO() as file:
        Packer(file).dump(task)
        return file.getvalue()


def perform(packed: bytes) -> Any:
    """On a worker: the task's answer for `unpack`, or the `Unknown` that stands in its way."""
    _NEEDED.set(needed := dict[str, Shared]())
    try:
        task = pickle.loads(packed)
    except Unknown as unknown:
        return unknown
    if needed and not any(needed.keys() <= each.keys() for each in list(_RECENT)):
        _RECENT.append(needed)
    result = task()
    with _COUNTING:
        return result, dict(_USES.popitem() for _ in range(len(_USES)))


def unpack(answer: tuple[Any, dict[str, int]]) -> Any:
    """The task's result."""
    with _COUNTING:
        _USES.update(answer[1])
    return answer[0]


def _rebuild(kind: type[Shared], state: dict[str, Any]) -> Shared:
    value = _KNOWN[state["token"]] = object.__new__(kind)
    vars(value).update(state)
    return _recall(value.token)


def _recall(token: str) -> Shared:
    if (value := _KNOWN.get(token)) is None:
        raise Unknown(token)
    _NEEDED.get()[token] = value
    return value
