"""One network's use of a file of plans. Whatever is wrong with the file, the network is planned as if it had none."""

from __future__ import annotations

import mmap
import os
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_128_digest

from armpy._kernels.copies import address, map_over
from armpy.errors import InvalidArgumentException, UnimplementedException
from armpy.locks import new_lock
from armpy.log import LogSeverity, log
from armpy.network.network import Source
from armpy.optimizer.plan import Plan
from armpy.optimizer.saved.digests import Digest, build_digest
from armpy.optimizer.saved.encoding import SavedPlan, encoded_plan
from armpy.optimizer.saved.records import ALIGNMENT, PAGE, NewRecord, Record, Records, encoded, locked, status_of

_PLAN_PREFIX = b"plan"  # of a stage's key
_MOST_PLANS = 32  # of a stage
_NOT_IN_THE_KEY = ("CachedNetworkFilePath", "SaveCachedNetwork", "NumberOfThreads")
_MODEL_SUFFIXES = (".tflite", ".onnx", ".armnn")
_MODEL_IDENTIFIERS = (b"TFL3", b"ARMN")
_IN_USE: weakref.WeakSet[Store] = weakref.WeakSet()


class Key(NamedTuple):
    """`source` stands for the model, the options and the machine. `key` is within that, and tells records apart."""

    source: bytes
    key: bytes

    def within(self, *things: Any) -> Key:
        return Key(self.source, xxh3_128_digest(self.key + repr(things).encode()))


class Store:
    def __init__(self, backend: Any, order: Sequence[str], options: Mapping[str, Any]) -> None:
        path = options["CachedNetworkFilePath"]
        if not isinstance(path, (str, os.PathLike)) or "\0" in os.fspath(path):
            raise InvalidArgumentException(f"CachedNetworkFilePath must be a path, not {path!r}")
        self.path, self.saves = os.path.realpath(path), bool(options.get("SaveCachedNetwork"))
        self._records = Records(self.path)
        if self.path.lower().endswith(_MODEL_SUFFIXES) or self._records.start[4:] in _MODEL_IDENTIFIERS:
            raise InvalidArgumentException(f"CachedNetworkFilePath is {self.path!r}, and that is a model")
        keyed = sorted((name, repr(value)) for name, value in options.items() if name not in _NOT_IN_THE_KEY)
        self._backend, self._salt = backend, (build_digest(), backend.machine, list(order), keyed)
        self._lock = new_lock()
        self._plans: dict[Any, SavedPlan] = {}
        self._sources: dict[Source, Key] = {}
        self._known: set[bytes] = set()
        self._models: list[NewRecord] = []
        self._copies: dict[int, tuple[Record, memoryview]] = {}
        _IN_USE.add(self)

    def copy_of(self, model: Any) -> memoryview | None:
        """The bytes of an open file, if a record has them."""
        with self._lock:
            if not (found := self._records.same_as(model)):
                return None
            self._copies[address(found[1])] = found
            return found[1]

    def key_of(self, source: Source) -> Key:
        """A model's large buffers are replaced by the file's copies of them, which processes share."""
        with self._lock:
            if source not in self._sources:
                parts = list(source())
                digests = [self._digest(part) if isinstance(part, memoryview) else part for part in parts]
                key = self._sources[source] = self.key_of_digest(Digest(digests).result())
                for part, digest in zip(parts, digests, strict=True):
                    if _is_own_mapping(part):
                        self._share(part, digest)
                    elif not (isinstance(part, memoryview) and address(part) in self._copies):
                        continue
                    self._models.append(NewRecord(key.source, digest, [part]))
            return self._sources[source]

    def _digest(self, buffer: memoryview) -> bytes:
        found = self._copies.get(address(buffer))
        return found[0].digest if found else xxh3_128_digest(buffer)

    def key_of_digest(self, digest: bytes) -> Key:
        source = xxh3_128_digest(digest + repr(self._salt).encode())
        self._known.add(source)
        return Key(source, source)

    def _share(self, buffer: memoryview, digest: bytes) -> None:
        records = self._records
        if records.first(digest) is not None and (record := records.by_key[digest][0]).digest == digest:
            map_over(buffer, records.descriptor, record.start)
            records.release(record)

    def has(self, key: Key) -> bool:
        """Whether anything has been saved for this source."""
        return _has_source(self._records, {key.source})

    def read(self, key: Key) -> memoryview | None:
        with self._lock:
            return self._records.first(key.key)

    def plan_for(self, key: Key, inputs: list[int]) -> tuple[SavedPlan, Any] | None:
        """The newest that serves these inputs of a trace, and its sizes. Another process may have just saved it."""
        with self._lock:
            found = self._find(key, inputs)
            return self._find(key, inputs) if not found and self._refresh() else found

    def _refresh(self) -> bool:
        """Returns whether the file has changed."""
        try:
            if status_of(os.stat(self.path)) == self._records.status:
                return False
        except OSError:
            if not self._records.status:
                return False
        old, self._records, self._plans = self._records, Records(self.path), {}
        self._records.is_damaged = old.is_damaged and old.status[:2] == self._records.status[:2]
        return True

    def _saved_plans(self, key: bytes) -> Iterator[SavedPlan]:
        for record in reversed(self._records.by_key.get(key, ())):
            if record not in self._plans and (contents := self._records.contents(record)) is not None:
                self._plans[record] = SavedPlan(contents, self._backend.GetId())
            if record in self._plans:
                yield self._plans[record]

    def _find(self, key: Key, inputs: list[int]) -> tuple[SavedPlan, Any] | None:
        for plan in self._saved_plans(key.key):
            if sizes := plan.trace.evaluate(inputs):
                if plan.flat is None:
                    weights: list[Any] = list(map(self._records.first, plan.weights))
                    if any(each is None for each in weights):
                        self._records.is_damaged = True
                        return None
                    plan.bind(weights, self._backend.threads)
                return plan, sizes
        return None

    def save_plan(self, key: Key, plan: Plan, inputs: list[int], also: Callable[[], list[NewRecord]]) -> None:
        """`also` gives further records, which are written if the file lacks their keys."""
        try:
            native: Any = plan.table
            if any(section.dtype.hasobject for section in native.flat.sections):
                raise UnimplementedException("its constants include strings")
            with self._lock, locked(self.path) as file:
                self._refresh()
                if self._records.status != status_of(os.fstat(file.fileno())):
                    return  # it was replaced just now
                self._write(file, key, plan, inputs, [*self._models, *also()])
        except BlockingIOError:
            log(LogSeverity.Debug, f"Another process is writing {self.path!r}")
        except UnimplementedException as error:
            log(LogSeverity.Debug, f"A plan is not saved: {error}")
        except OSError as error:
            self.saves = False
            log(LogSeverity.Warning, f"The plan cannot be saved to {self.path!r}: {error.strerror}")

    def _write(self, file: Any, key: Key, plan: Plan, inputs: list[int], others: list[NewRecord]) -> None:
        from armpy.files import write_whole  # pathlib is slow to import

        records = self._records
        is_saved = self._find(key, inputs) or len(records.by_key.get(key.key, ())) >= _MOST_PLANS
        wanted = {source for store in list(_IN_USE) if store.path == self.path for source in list(store._known)}
        if records.is_whole and not records.is_damaged and _has_source(records, wanted):
            new = [] if is_saved else self._plan_records(key, plan, self._places())
            file.writelines(encoded([*(each for each in others if each.key not in records.by_key), *new], records.size))
        else:
            write_whole(self.path, *encoded([*others, *self._plan_records(key, plan, {})], 0))

    def _places(self) -> dict[bytes, tuple[bytes, int]]:
        """Where the file has each section already, by its digest."""
        keys = [key for key in self._records.by_key if key.startswith(_PLAN_PREFIX)]
        return {
            digest: place for key in keys for plan in self._saved_plans(key) for digest, place in plan.places().items()
        }

    def _plan_records(self, key: Key, plan: Plan, places: dict[bytes, tuple[bytes, int]]) -> list[NewRecord]:
        native: Any = plan.table
        sections = [section.reshape(-1).view(np.uint8).data for section in native.flat.sections]
        digests = list(map(xxh3_128_digest, sections))
        new = {digest: section for digest, section in zip(digests, sections, strict=True) if digest not in places}
        own_key, parts, size = xxh3_128_digest(b"".join(new)), [], 0
        for digest, section in new.items():
            places[digest] = own_key, size
            parts += [section, bytes(-len(section) % ALIGNMENT)]
            size += len(section) + len(parts[-1])
        weights = list(dict.fromkeys(places[digest][0] for digest in digests))
        numbers = [
            number
            for digest, section in zip(digests, sections, strict=True)
            for number in (weights.index(places[digest][0]), places[digest][1], len(section))
        ]
        described = NewRecord(*key, [encoded_plan(plan, weights, numbers, digests)])
        return [NewRecord(key.source, own_key, [*parts, bytes(ALIGNMENT)]), described] if new else [described]


def stage_key(program: Key, number: int) -> Key:
    return Key(program.source, _PLAN_PREFIX + program.within(number).key[len(_PLAN_PREFIX) :])


def _has_source(records: Records, sources: set[bytes]) -> bool:
    return any(record.source in sources for listed in records.by_key.values() for record in listed)


def _is_own_mapping(part: Any) -> bool:
    """Whether it is the start of anonymous memory that armpy mapped to read a model into."""
    if not isinstance(part, memoryview) or not isinstance(part.obj, mmap.mmap):
        return False
    return len(part) >= PAGE and address(part) == address(part.obj)
