"""`pitbird forget`: removing a run's folder and its rows."""

import shutil
from contextlib import ExitStack

from pitbird.tasks_lib.runs.damage import RESULT
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.system.files import write_atomically
from pitbird.warehouse import store
from pitbird.warehouse.history import FORGOTTEN
from pitbird.warehouse.packing import remove_from_pack, unpacked


def forget(run: Run) -> tuple[list[str], bool]:
    """Remove a run and its retest. Returns their ids, and whether their rows have left the DuckDB file already."""
    runs = [one for one in (run.retest, unpacked(run)) if one.folder.exists()]
    with ExitStack() as locks:
        for one in runs:
            locks.enter_context(one.locked())
        for one in runs:
            write_atomically(run.home / FORGOTTEN / one.id, b"")  # the rows go when the file is next free
            for records in run.home.glob(f"rollouts/*/records/{one.id}.jsonl"):
                records.unlink()
            remove_from_pack(run.home, one.id)
            (one.folder / RESULT).unlink(missing_ok=True)
            shutil.rmtree(one.folder)
    return [one.id for one in reversed(runs)], store.load(run.home)
