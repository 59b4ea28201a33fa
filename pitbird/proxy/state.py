"""The rollout as its files have it now, so that a running proxy does what `pitbird rollout` says."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import count

import aiohttp

from pitbird.proxy.mirror import Mirror
from pitbird.tasks_lib.arms.validation import load_config
from pitbird.tasks_lib.config.project import CONFIG
from pitbird.tasks_lib.model import PitbirdError
from pitbird.tasks_lib.rollout.records import expire_bodies
from pitbird.tasks_lib.rollout.stages import Rollout

TICK_SECONDS = 0.25

logger = logging.getLogger("pitbird.proxy")


class RolloutState:
    def __init__(self, rollout: Rollout, session: aiohttp.ClientSession, clock: Callable[[], datetime]) -> None:
        self.session, self.clock = session, clock
        self.configured, self.mirror = rollout, Mirror(rollout, session, clock)
        self.stage, self.has_served = rollout.unmoved("Its stages cannot be read."), False
        self.configured_stage, self._config = self.stage, b""
        self._complain = lru_cache(maxsize=2)(logger.error)  # each problem once
        self._read_stage()

    @property
    def is_current(self) -> bool:
        """Whether it calls the arms of the config. It cannot if it lacks a new arm's key."""
        return self.configured.identity == self.mirror.rollout.identity

    async def maintain(self) -> None:
        for tick in count():
            with suppress(OSError):  # a read that fails changes nothing
                await self._read_config()
            with suppress(OSError):
                self._read_stage()
                if tick % 4 == 0:
                    await self.mirror.sync()
                if tick % 240 == 0:
                    expire_bodies(self.mirror.rollout)
            await asyncio.sleep(TICK_SECONDS)

    def _read_stage(self) -> None:
        """In any doubt the primary serves, unless it is retired."""
        try:
            stage = self.configured.current()
            if stage != self.stage:
                self.has_served = self.configured.has_served()
        except PitbirdError as error:
            self._complain("%s", str(error))
            stage = self.stage if self.stage.stage == "finished" else self.configured.unmoved(str(error))
        self.configured_stage = stage
        self.stage = stage if self.is_current or stage.stage == "finished" else self.configured.unmoved(stage.why)

    async def _read_config(self) -> None:
        before = self.mirror.rollout
        if (written := (before.config.root / CONFIG).read_bytes()) == self._config:
            return
        try:
            self.configured = Rollout(load_config(before.config.root), before.name)
            now = Rollout(self.configured.config, before.name, keyed=True)
        except PitbirdError as error:
            self._complain("The proxy keeps the arms that it has. %s", str(error))
            now = before
        self._config = written
        if _as_run(now) != _as_run(before):
            old, self.mirror = self.mirror, Mirror(now, self.session, self.clock)
            self._read_stage()
            await old.aclose()


def _as_run(rollout: Rollout) -> tuple[object, ...]:
    config = rollout.config
    return rollout.primary, rollout.candidate, rollout.settings, rollout.gate, config.faults, config.secrets
