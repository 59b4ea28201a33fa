"""The Great Expectations suite. Run as a module, it checks each folder of frames that is named on its input."""

import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from queue import SimpleQueue
from typing import Any, BinaryIO

import msgspec

from pitbird.tasks_lib.model import MAX_TRIAL_USD, OUTCOMES
from pitbird.warehouse.checker import Checked

TEXT = dict.fromkeys(("run_id", "arm", "case_id", "outcome", "cli_version"), "str")
SHOWN = {"trials": ["run_id", "arm", "case_id", "repeat"], "arms": ["run_id", "arm", "stored", "planned"]}
TRUE_OF_EACH_ROW = {
    "in_plan": "every row is a planned trial",
    "rightly_counted": "a rate leaves out only unchecked cases and trials that were not needed",
    "has_source": "a reply was bought, or names the run that it is reused from",
}


def expectations() -> Iterator[tuple[str, str, Any]]:
    """The frame that each looks at, what it says, and the expectation."""
    import great_expectations.expectations as gxe

    between, equal = gxe.ExpectColumnValuesToBeBetween, gxe.ExpectColumnPairValuesToBeEqual
    yield "arms", "rows equal the plan for each arm", equal(column_A="stored", column_B="planned")
    for rate in ("pass_rate", "completion_rate"):
        yield "arms", "rates lie between 0 and 1", between(column=rate, min_value=0, max_value=1)
    for column, says in TRUE_OF_EACH_ROW.items():
        yield "trials", says, gxe.ExpectColumnValuesToBeInSet(column=column, value_set=[True])
    yield "trials", "keys are unique", gxe.ExpectCompoundColumnsToBeUnique(column_list=SHOWN["trials"])
    yield "trials", "outcomes are known", gxe.ExpectColumnValuesToNotBeNull(column="outcome")
    yield "trials", "outcomes are known", gxe.ExpectColumnValuesToBeInSet(column="outcome", value_set=list(OUTCOMES))
    yield "trials", "cli_version is never blank", gxe.ExpectColumnValuesToNotBeNull(column="cli_version")
    yield "trials", "cli_version is never blank", gxe.ExpectColumnValuesToMatchRegex(column="cli_version", regex=r"\S")
    yield "trials", "costs are in range", between(column="cost_usd", min_value=0, max_value=MAX_TRIAL_USD)
    for count in ("attempts", "seconds", "input_tokens", "output_tokens"):
        yield "trials", "counts and times are not negative", between(column=count, min_value=0)


class Suite:
    def __init__(self) -> None:
        import great_expectations as gx
        from great_expectations.data_context.types.base import ProgressBarsConfig

        context = gx.get_context(mode="ephemeral")
        context.variables.progress_bars = ProgressBarsConfig(globally=False)
        source = context.data_sources.add_pandas("pitbird")
        self.batches = {f: source.add_dataframe_asset(f).add_batch_definition_whole_dataframe(f) for f in SHOWN}
        self.suites = {frame: gx.ExpectationSuite(name=frame) for frame in SHOWN}
        for frame, says, expectation in expectations():
            expectation.meta = {"says": says}
            self.suites[frame].add_expectation(expectation)

    def check(self, folder: Path) -> list[Checked]:
        import pandas

        found: dict[str, Checked] = {}
        for frame in ("arms", "trials"):
            data = pandas.read_csv(folder / f"{frame}.csv", dtype=TEXT, keep_default_na=False, na_values=[""])
            batch = self.batches[frame].get_batch({"dataframe": data})
            outcome = batch.validate(self.suites[frame], result_format="BOOLEAN_ONLY")
            for result in outcome.results:
                says = result.expectation_config.meta["says"]
                if result.success:
                    found.setdefault(says, Checked(says, True, len(data)))
                    continue
                why = batch.validate(result.expectation, result_format="SUMMARY").result
                examples = data.loc[why.get("partial_unexpected_index_list", [])[:3], SHOWN[frame]].to_dict("records")
                shown = tuple(", ".join(f"{name} {value}" for name, value in row.items()) for row in examples)
                found[says] = Checked(says, False, len(data), why.get("unexpected_count", len(data)), shown)
        return list(found.values())


def main(answers: BinaryIO) -> None:
    asked: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        for line in sys.stdin.buffer:
            asked.put(line)
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    gc.disable()
    suite = Suite()
    gc.freeze()
    gc.enable()
    while True:
        folder = Path(msgspec.json.decode(asked.get()))
        try:
            answer: object = suite.check(folder)
        except Exception as error:
            answer = repr(error)
        answers.write(msgspec.json.encode(answer) + b"\n")
        answers.flush()


if __name__ == "__main__":
    with sys.stdout.buffer as pipe, redirect_stdout(sys.stderr):
        main(pipe)
