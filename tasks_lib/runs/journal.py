"""The append-only file that paid results go to first."""

import errno
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec

from pitbird.tasks_lib.model import Attempt, Grade, Key, Reply
from pitbird.tasks_lib.runs.formats import upgrade_event
from pitbird.tasks_lib.runs.ledger import Event, Got, Graded, Ledger, Offered

SPARE_BYTES = 8 << 20
SYNC_SECONDS = 1.0

_decode = msgspec.json.Decoder(Event).decode


class Journal:
    """A run's events. Each is one write, so a killed process loses none, and a power cut a second at most."""

    def __init__(self, path: Path) -> None:
        self.path, self.ledger, self.disk_full = path, Ledger(), False
        self._spare = path.with_name("spare")
        self._writer: int | None = None
        self._synced = time.monotonic()
        self._size = 0
        path.touch()
        self._reader = path.open("rb", buffering=2048)
        for offset, event in self.events():
            self.ledger.add(event, offset)
        self.ledger.write_off_lost_calls()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()
        self.ledger.trials.clear()
        if self._writer is not None:
            os.fsync(self._writer)
            os.close(self._writer)
            self._spare.unlink(missing_ok=True)
        self._writer = -1  # a call that was given up may still end, and must not write to whatever has the number next

    def events(self) -> Iterator[tuple[int, Event]]:
        """Each event, with its offset. A line that a crash tore is skipped, and its trial is simply not done yet."""
        offset = 0
        with self.path.open("rb") as file:
            for line in file:
                if not line.endswith(b"\n"):
                    break
                with suppress(ValueError):
                    yield offset, upgrade_event(_decode(line))
                offset += len(line)
        self._size = offset

    def write(self, event: Event) -> None:
        try:
            line = msgspec.json.encode(event) + b"\n"
        except UnicodeEncodeError:  # half a surrogate pair, from a model's own JSON
            line = json.dumps(msgspec.to_builtins(event), ensure_ascii=False).encode(errors="replace") + b"\n"
        try:
            self._append(line)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            self.disk_full = True
            self._spare.unlink(missing_ok=True)
            self._append(line)
        self.ledger.add(event, self._size)
        self._size += len(line)

    def _append(self, line: bytes) -> None:
        if self._writer is None:
            self._writer = os.open(self.path, os.O_WRONLY)
            os.ftruncate(self._writer, self._size)
            self._spare.write_bytes(bytes(SPARE_BYTES))  # given up when the disk fills, to save the replies in flight
        written = 0
        while written < len(line):
            written += os.pwrite(self._writer, line[written:], self._size + written)
        if time.monotonic() - self._synced > SYNC_SECONDS:
            os.fsync(self._writer)
            self._synced = time.monotonic()

    def _at(self, offset: int | None) -> Event | None:
        if offset is None:
            return None
        self._reader.seek(offset)
        event: Event = _decode(self._reader.readline())
        return event

    def answer(self, key: Key) -> Attempt | None:
        """The attempt that brought a reply."""
        event = self._at(self.ledger.trials[key].reply_at)
        return event.attempt if isinstance(event, Got | Offered) else None

    def offer(self, key: Key) -> Offered | None:
        event = self._at(self.ledger.trials[key].offer_at)
        return event if isinstance(event, Offered) else None

    def reply(self, key: Key) -> Reply | None:
        attempt = self.answer(key)
        return attempt.reply if attempt else None

    def grade(self, key: Key) -> Grade | None:
        event = self._at(self.ledger.trials[key].grade_at)
        return event.grade if isinstance(event, Graded) else None
