"""Three weeks of a fraud model: a feature breaks in one country, and is mended five days later."""

import numpy as np

import streammetrics as sm

COUNTRIES, ROWS_A_DAY = ["DE", "FR", "IT"], 6000
rng = np.random.default_rng(0)


def payments(count, broken_in=None):
    """Labels, scores and countries. Where the feature is broken, the model sees half the risk."""
    country, risk = rng.choice(COUNTRIES, count), rng.beta(0.3, 1.5, count)
    return rng.random(count) < risk, np.where(country == broken_in, risk / 2, risk), country


by_country = sm.Grouped(sm.BinaryMetrics(thresholds=[0.3]), key_name="country")
launch, daily = by_country.copy(), sm.Window(by_country, size="1d")
fraud, score, country = payments(60_000)
launch.update(fraud, score, groups=country)

status = None
for day in range(1, 22):
    fraud, score, country = payments(ROWS_A_DAY, broken_in="FR" if 10 <= day < 15 else None)
    daily.update(fraud, score, groups=country, timestamp=f"2026-03-{day:02}")
    verdict = sm.verdict(daily, launch, fp_cost=5, fn_cost=100)
    if verdict.status != status:  # Asking every day adds no false alarms.
        print(f"March {day}\n{verdict}\n")
    status = verdict.status
