"""Loading the proxy's records. Each segment is a run, stored again while it grows."""

import time

from filelock import FileLock

from pitbird.tasks_lib.rollout.records import SEGMENT_SECONDS, expire_bodies, read_segment
from pitbird.tasks_lib.rollout.stages import Rollout
from pitbird.tasks_lib.runs.folder import Run
from pitbird.warehouse.store import store_records


def load_records(rollout: Rollout) -> None:
    (rollout.folder / "records").mkdir(parents=True, exist_ok=True)
    with FileLock(rollout.folder / "loading.lock"):
        for path in sorted((rollout.folder / "records").glob("*.jsonl")):
            run, size = Run(rollout.config.home, path.stem), path.stat().st_size
            if run.stored and (run.folder / "size").exists() and (run.folder / "size").read_text() == str(size):
                if time.time() - path.stat().st_mtime > 24 * SEGMENT_SECONDS:
                    path.unlink()
            elif segment := read_segment(path, size, rollout.name):
                plan, trials = segment
                store_records([(Run.create(run.home, plan), trials)])
                (run.folder / "size").write_text(str(size))
    expire_bodies(rollout)
