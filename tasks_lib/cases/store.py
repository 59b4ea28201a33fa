"""A suite's cases by id, in little memory however large they are."""

import os
import random
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from pitbird.tasks_lib.model import Case
from pitbird.tasks_lib.model.case import AnyCase

IN_MEMORY_BYTES = 48 << 20

Decode = Callable[[bytes], Case]


class _File:
    """Stays open while any case is in it, even if its name is given to another file."""

    def __init__(self, descriptor: int, decode: Decode) -> None:
        self.descriptor, self.decode = os.dup(descriptor), decode
        weakref.finalize(self, os.close, self.descriptor)


class _OnDisk(NamedTuple):
    file: _File
    offset: int
    size: int

    def read(self) -> Case:
        return self.file.decode(os.pread(self.file.descriptor, self.size, self.offset))


class CaseStore(MutableMapping[str, Case]):
    """The first cases are kept in memory. The others are in a file, and are read each time that they are needed."""

    def __init__(self, cases: Iterable[Case] = ()) -> None:
        self._held: dict[str, Case | _OnDisk] = {}
        self._bytes, self._written = 0, 0
        self._overflow: _File | None = None
        self.update((case.id, case) for case in cases)

    @classmethod
    def read(cls, path: Path, decode: Decode) -> "CaseStore":
        """Open a file that has a case on each line."""
        store, offset = cls(), 0
        with path.open("rb", buffering=1 << 20) as lines:
            file = _File(lines.fileno(), decode)
            for line in lines:
                case = decode(line)
                store._held[case.id] = case if store._has_room(line) else _OnDisk(file, offset, len(line))
                offset += len(line)
        return store

    def _has_room(self, line: bytes) -> bool:
        self._bytes += len(line) * (1 if line.isascii() else 4)  # one emoji widens all of a string
        return self._bytes < IN_MEMORY_BYTES

    def __getitem__(self, case_id: str) -> Case:
        held = self._held[case_id]
        return held.read() if isinstance(held, _OnDisk) else held

    def __setitem__(self, case_id: str, case: Case) -> None:
        self._held[case_id] = case if self._has_room(line := msgspec.json.encode(case)) else self._write(line)

    def _write(self, line: bytes) -> _OnDisk:
        if not self._overflow:
            with tempfile.TemporaryFile(prefix="pitbird-cases-") as file:
                self._overflow = _File(file.fileno(), msgspec.json.Decoder(AnyCase).decode)
        offset = self._written
        while self._written < offset + len(line):
            self._written += os.write(self._overflow.descriptor, line[self._written - offset :])
        return _OnDisk(self._overflow, offset, len(line))

    def __delitem__(self, case_id: str) -> None:
        del self._held[case_id]

    def __contains__(self, case_id: object) -> bool:
        return case_id in self._held

    def __iter__(self) -> Iterator[str]:
        return iter(self._held)

    def __len__(self) -> int:
        return len(self._held)

    def only(self, case_ids: Iterable[str]) -> "CaseStore":
        """These cases, in this order."""
        store = CaseStore()
        store._held, store._bytes = {case_id: self._held[case_id] for case_id in case_ids}, self._bytes
        return store

    def shuffled(self) -> "CaseStore":
        """In a random order that is always the same, so that a run which stops early has seen a fair sample."""
        case_ids = sorted(self)
        random.Random(0).shuffle(case_ids)
        return self.only(case_ids)
