"""How much of the machine a run may use."""

import json
import os
import subprocess
import sys


def test_tests_run_on_no_more_cpus_than_the_process_may_use():
    script = "from pitbird.tasks_lib.system.resources import usable_cpus; print(usable_cpus())"
    one = {min(os.sched_getaffinity(0))}
    printed = subprocess.check_output([sys.executable, "-c", script], preexec_fn=lambda: os.sched_setaffinity(0, one))
    assert json.loads(printed) == 1
