"""Find where a model is weak, what got worse this month, and whether two groups are treated alike.

The loans are simulated. New customers have always been harder to score, and in March the scores
for the north's branch channel lose most of their signal.
"""

import numpy as np

import streammetrics as sm

rng = np.random.default_rng(0)
months = sm.Window(sm.Grouped(sm.BinaryMetrics()), size="1mo", time_zone="Europe/Berlin")

for day in np.arange("2026-01-01", "2026-04-01", dtype="datetime64[D]"):
    keys = {
        "region": rng.choice(
            ["north", "south", "east", "west", "isles"], 2000, p=[0.249] * 4 + [0.004]
        ),
        "channel": rng.choice(["branch", "phone", "web"], 2000),
        "customer": rng.choice(["known", "new"], 2000, p=[0.8, 0.2]),
    }
    signal = np.where(keys["customer"] == "new", 1.3, 1.6)
    if day >= np.datetime64("2026-03-01"):
        signal[(keys["region"] == "north") & (keys["channel"] == "branch")] = 0.9
    defaulted = rng.random(2000) < 0.15
    scores = 1 / (1 + np.exp(1 - rng.normal(signal * defaulted)))
    months.update(defaulted, scores, groups=keys, timestamp=day)

february, march = months.between("2026-02-01", "2026-03-01"), months.current()

print("The lowest ROC AUC in February, as a sorted table shows it:")
table = february.table(["count", "roc_auc"], level=0.95).to_pandas()
print(table.nsmallest(3, "roc_auc").round(3).to_string(index=False))

print("\nWeak beyond chance in February:", sm.weak_slices(february)["slice"])

worse = sm.weak_slices(march, baseline=february)
print(
    f"Worse in March: {worse['slice'][0]}, "
    f"from {worse['reference'][0]:.3f} to {worse['value'][0]:.3f}"
)

print("\nGaps between known and new customers in February:")
gaps = sm.fairness(february.by("customer")).to_pandas()
print(gaps[["metric", "gap", "lower", "upper", "clearly_lower"]].round(3).to_string(index=False))
