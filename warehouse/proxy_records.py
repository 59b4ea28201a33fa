"""Loading the proxy's records. Each segment is a run, stored again while it grows."""

import time
from pathlib import Path

from filelock import FileLock

from pitbird.tasks_lib.rollout.records import SEGMENT_SECONDS, expire_bodies, read_segment
from pitbird.tasks_lib.rollout.stages import Rollout
from pitbird.tasks_lib.runs.folder import Run
from pitbird.warehouse.store import store_records

STORED_TOGETHER_BYTES = 16 << 20


def load_records(rollout: Rollout) -> None:
    (rollout.folder / "records").mkdir(parents=True, exist_ok=True)
    home = rollout.config.home
    with FileLock(rollout.folder / "loading.lock"):
        paths, batch = sorted((rollout.folder / "records").glob("*.jsonl")), dict[Path, int]()
        for path in paths:
            if not _is_stored(Run(home, path.stem), size := path.stat().st_size):
                batch[path] = size
            if sum(batch.values()) > STORED_TOGETHER_BYTES or path == paths[-1]:
                _store(batch, rollout)
                batch = {}
        for path in paths:
            status = path.stat()
            if time.time() - status.st_mtime > 24 * SEGMENT_SECONDS and _is_stored(
                Run(home, path.stem), status.st_size
            ):
                path.unlink()
    expire_bodies(rollout)


def _is_stored(run: Run, size: int) -> bool:
    return run.stored and (run.folder / "size").exists() and (run.folder / "size").read_text() == str(size)


def _store(sizes: dict[Path, int], rollout: Rollout) -> None:
    segments = {path: segment for path, size in sizes.items() if (segment := read_segment(path, size, rollout.name))}
    records = [(Run.create(rollout.config.home, plan), trials) for plan, trials in segments.values()]
    store_records(records)
    for path, (run, _) in zip(segments, records, strict=True):
        (run.folder / "size").write_text(str(sizes[path]))
