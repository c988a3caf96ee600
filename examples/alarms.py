"""Watch a model in three countries for two months, with uneven traffic and one incident."""

import numpy as np

import streammetrics as sm

rng = np.random.default_rng(0)
COUNTRIES = {"DE": (4000, 1.6), "FR": (1500, 1.5), "PL": (300, 1.1)}  # rows a day, and skill


def watched(first_day, days, incident=()):
    """Each day differs a little from the others, and weekends are quiet."""
    model = sm.Window(sm.Grouped(sm.BinaryMetrics()), size="1d")
    for day in np.datetime64(first_day) + np.arange(days):
        for country, (rows, skill) in COUNTRIES.items():
            skill = rng.normal(skill - 0.5 * (country == "FR" and day in incident), 0.05)
            labels = rng.random(rows if np.is_busday(day) else rows // 4) < 0.1
            scores = 1 / (1 + np.exp(3 - 1.5 * rng.normal(skill * labels)))
            model.update(labels, scores, groups=country, timestamp=day)
    return model


launch = watched("2026-02-01", 28)
live = watched("2026-03-01", 61, incident=np.datetime64("2026-04-07") + np.arange(9))

for alarm in sm.alarms(live, launch, ["roc_auc", "recall"]):
    end = f"well again on {alarm.end:%d %B}" if alarm.end else "and it still lasts"
    print(
        f"{alarm.group}: {alarm.metric} fell from {alarm.baseline:.3f} to {alarm.value:.3f} "
        f"on {alarm.start:%d %B}, raised on {alarm.raised:%d %B}, {end}"
    )

table = sm.difference(live.between("2026-04-01", "2026-05-01"), launch)
for country, lower, upper in zip(table["group"], table["lower"], table["upper"], strict=True):
    print(
        f"{country}: April's ROC AUC less that at launch is between {lower:+.3f} and {upper:+.3f}"
    )
