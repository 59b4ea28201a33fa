"""Pass rates for a canary's cases."""

from datetime import UTC, datetime

import numpy as np

RELIABLE = [0.99] * 10 + list(np.linspace(0.54, 0.95, 10))
TODAY = datetime.now(UTC).date()


def broken(rates, case=0):
    return [0.0 if at == case else rate for at, rate in enumerate(rates)]
