"""Telling people through Apprise, once for each event."""

import os
from collections.abc import Iterator, Sequence

from pitbird.tasks_lib.config import Config
from pitbird.tasks_lib.files import write_whole
from pitbird.tasks_lib.plan import Plan
from pitbird.tasks_lib.records import Verdict, digest
from pitbird.tasks_lib.report.text import plain


def announce(config: Config, event: object, title: str, body: str) -> str | None:
    """Returns a line for the log. One that could not be delivered is tried again the next time."""
    urls, sent = os.environ.get(config.notify.url_env, "").split(), config.home / "notified" / digest(event)
    if sent.exists():
        return None
    if not urls:
        return f"Nobody was notified: ${config.notify.url_env} holds no Apprise URL."
    import apprise

    targets = apprise.Apprise(list(urls))
    if not targets.notify(plain(body), plain(title), apprise.NotifyType.FAILURE, apprise.NotifyFormat.TEXT):
        return f"The notification was not delivered; check ${config.notify.url_env}."
    write_whole(sent, title.encode())
    return f"Notified: {title}"


def announce_drift(config: Config, plan: Plan, verdicts: Sequence[Verdict]) -> Iterator[str]:
    for verdict in verdicts:
        evidence, line = verdict.evidence, None
        series, body = (plan.suite, verdict.arm, evidence.get("model")), "\n".join(verdict.reasons)
        if verdict.result == "drifted":
            line = announce(
                config, (series, evidence["raised"]), f"pitbird: {verdict.arm} has drifted on {plan.suite}", body
            )
        if evidence.get("gone_blind"):
            title = f"pitbird: {plan.suite} has been blind to {verdict.arm} for {evidence['blind_nights']} nights"
            line = announce(config, (series, "blind since", evidence["last_night"]), title, body) or line
        if line:
            yield line
