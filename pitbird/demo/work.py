"""The demo's made-up work: a repository's history, support tickets, a canary's past nights, and recorded traffic."""

import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import git


class Bug(NamedTuple):
    file: str
    signature: str
    wrong: str
    right: str
    test: str
    message: str

    @property
    def name(self) -> str:
        return self.signature.partition("(")[0]

    def source(self, body: str) -> str:
        return f"def {self.signature}:\n    return {body}\n"


BUGS = [
    Bug(*(part.strip() for part in line.split("|")))
    for line in """\
cart | total(prices) | sum(prices[1:]) | sum(prices) | total([1, 2]) == 3 | Fix total leaving out the first item
cart | average(prices) | sum(prices) / len(prices) | sum(prices) / (len(prices) or 1) | average([]) == 0 | Fix crash on an empty cart
cart | cheapest(prices) | max(prices) | min(prices) | cheapest([1, 2]) == 1 | Fix cheapest returning the dearest
cart | pages(items) | items // 10 | -(-items // 10) | pages(11) == 2 | Fix the last page going missing
cart | ships_free(total) | total > 50 | total >= 50 | ships_free(50) | Fix free shipping at exactly 50
cart | unique(skus) | sorted(set(skus)) | list(dict.fromkeys(skus)) | unique([2, 1, 2]) == [2, 1] | Fix unique losing the order
cart | last(items) | items[0] | items[-1] | last([1, 2]) == 2 | Fix last returning the first item
billing | cents(amount) | int(amount * 100) | round(amount * 100) | cents(0.29) == 29 | Fix a cent lost to rounding
billing | refund(paid, fee) | paid - fee | max(paid - fee, 0) | refund(1, 2) == 0 | Fix negative refunds
billing | with_tax(net, rate) | net * rate | net * (1 + rate) | with_tax(10, 0.5) == 15 | Fix tax replacing the price
billing | overdue(days) | days >= 30 | days > 30 | not overdue(30) | Fix invoices falling overdue a day early
billing | money(amount) | f"{amount}" | f"{amount:.2f}" | money(1) == "1.00" | Fix amounts shown without cents
billing | discount(price, off) | price - off | price * (100 - off) / 100 | discount(50, 10) == 45 | Fix percent taken as dollars
text | slug(title) | title.replace(" ", "-") | title.lower().replace(" ", "-") | slug("A b") == "a-b" | Fix capitals in slugs
text | words(line) | line.split(" ") | line.split() | words("a  b") == ["a", "b"] | Fix empty words after two spaces
text | domain(email) | email.split("@")[0] | email.split("@")[-1] | domain("a@b") == "b" | Fix domain returning the user
text | is_blank(line) | line == "" | not line.strip() | is_blank(" ") | Fix spaces not counting as blank
text | stem(name) | name.strip(".txt") | name.removesuffix(".txt") | stem("text.txt") == "text" | Fix stem eating letters
text | initials(name) | name[0] | "".join(w[0] for w in name.split()) | initials("a b") == "ab" | Fix initials of two names
text | same(a, b) | a == b | a.casefold() == b.casefold() | same("A", "a") | Fix comparison depending on case
stock | in_stock(count) | count >= 0 | count > 0 | not in_stock(0) | Fix empty shelves showing as in stock
stock | boxes(items) | items // 6 | (items + 5) // 6 | boxes(7) == 2 | Fix loose items getting no box
stock | missing(wanted, held) | held - wanted | wanted - held | missing({1}, {2}) == {1} | Fix missing listing the extras
stock | newest(dates) | sorted(dates)[0] | sorted(dates)[-1] | newest([1, 2]) == 2 | Fix newest returning the oldest
stock | level(levels, sku) | levels[sku] | levels.get(sku, 0) | level({}, 1) == 0 | Fix crash on an unknown product
stock | kilos(grams) | grams // 1000 | grams / 1000 | kilos(500) == 0.5 | Fix light parcels weighing nothing
stock | top(sales) | sorted(sales)[:2] | sorted(sales)[::-1][:2] | top([1, 2, 3]) == [3, 2] | Fix top showing the worst sellers
stock | label(number) | str(number) | str(number).zfill(4) | label(7) == "0007" | Fix labels losing their zeros
stock | all_sent(flags) | any(flags) | all(flags) | not all_sent([1, 0]) | Fix part shipments counting as sent
stock | bins(count) | list(range(count)) | list(range(1, count + 1)) | bins(1) == [1] | Fix bins numbered from zero""".splitlines()
]
TICKETS = {
    f"{trouble} {where}. (Customer {customer})": label
    for label, troubles in {
        "billing": ("I was charged twice", "My invoice is wrong"),
        "bug": ("The export crashes", "Search shows a blank page"),
        "feature": ("Please add dark mode", "I would like saved filters"),
    }.items()
    for trouble in troubles
    for where in ("on the web", "on my phone", "for our team", "in the new plan", "in our trial")
    for customer in range(1, 21)
}
ASK = "One word: billing, bug or feature? "
ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
REFUND_TOOL = {"type": "function", "function": {"name": "refund", "parameters": ORDER}}


def write_repository(folder: Path) -> None:
    author = git.Actor("pitbird demo", "demo@example.invalid")
    with git.Repo.init(folder, mkdir=True) as repo:
        (folder / "tests").mkdir()
        for fixed, bug in enumerate([None, *BUGS]):
            sources = [(b.file, b.source(b.right if at < fixed else b.wrong)) for at, b in enumerate(BUGS)]
            files = {f"{file}.py": "\n\n".join(text for of, text in sources if of == file) for file, _ in sources}
            if bug:
                test = f"from {bug.file} import {bug.name}\n\nassert {bug.test}\nprint('1 passed')\n"
                files[f"tests/test_{bug.name}.py"] = test
            for name, content in files.items():
                (folder / name).write_text(content)
            repo.index.add(list(files))
            message = bug.message if bug else "Start the shop"
            repo.index.commit(message, author=author, committer=author, skip_hooks=True)


def write_tickets(path: Path) -> None:
    cases = ({"id": f"ticket-{n}", "prompt": ASK + t, "expected": TICKETS[t]} for n, t in enumerate(TICKETS, 1))
    path.write_text("".join(json.dumps(case) + "\n" for case in cases))


def write_traffic(path: Path) -> None:
    requests = ({"prompt": f"Refund order {order}", "tools": [REFUND_TOOL]} for order in range(1000, 1500))
    path.write_text("".join(json.dumps(request) + "\n" for request in requests))


def write_nights(path: Path, seed: int) -> None:
    """Write twenty steady nights, and then three with a new CLI version and one broken case."""
    dice, today, lines = random.Random(seed), datetime.now(UTC).date(), []
    for night in range(23):
        version = "sim-cli 2.2.0" if night >= 20 else "sim-cli 2.1.0"
        for at, bug in enumerate(BUGS[:20]):
            chance = 0.05 if night >= 20 and bug.name == "refund" else 0.99 if at < 14 else 0.8
            day = f"{today - timedelta(22 - night)},sim-agent,{version}"
            lines += [f"{day},fix-{bug.name},{trial},{int(dice.random() < chance)},0.04" for trial in (1, 2, 3)]
    path.write_text("\n".join(lines) + "\n")
