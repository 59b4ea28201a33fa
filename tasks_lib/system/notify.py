"""Sending notifications through Apprise, once for each event and target."""

import os
import re
from typing import NamedTuple

from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.model import digest
from pitbird.tasks_lib.system.files import write_atomically
from pitbird.tasks_lib.system.text import plain

BETWEEN_URLS = re.compile(r"[,;]*\s[\s,;]*|[,;]+(?=\w+://|$)")  # a URL may hold commas of its own


class Notice(NamedTuple):
    event: object  # what makes it the same notice as an earlier one
    title: str
    body: str


def send_notice(config: Config, notice: Notice) -> str | None:
    """Returns a line for the log. A target that could not be reached is tried again the next time, alone."""
    event, title, body = notice
    variable, folder = config.notify.url_env, config.home / "notified"
    urls = list(dict.fromkeys(filter(None, BETWEEN_URLS.split(os.environ.get(variable, "")))))
    if (folder / digest(event)).exists():
        return None
    if not urls:
        return f"Nobody was notified: ${variable} holds no Apprise URL."
    problems, delivered = [], 0
    for number, url in enumerate(urls, 1):
        if (sent := folder / digest(event, url)).exists():
            continue
        if problem := _send(url, title, body):
            scheme = re.match(r"[a-z0-9]{1,20}://", url, re.I)  # the rest may be a secret
            problems.append(f"URL {number} of ${variable}{f' ({scheme[0]})' if scheme else ''} {problem}.")
        else:
            write_atomically(sent, title.encode())
            delivered += 1
    if not problems:
        write_atomically(folder / digest(event), title.encode())
    notified = [f"Notified {delivered} of {len(urls)} targets: {title}."] if delivered else []
    return " ".join(notified + problems) or None


def _send(url: str, title: str, body: str) -> str | None:
    """What went wrong, if anything."""
    import apprise

    target = apprise.Apprise()
    if not target.add([url]):
        return "is not one that Apprise knows"
    delivered = target.notify(plain(body), plain(title), apprise.NotifyType.FAILURE, apprise.NotifyFormat.TEXT)
    return None if delivered else "did not take the notification"
