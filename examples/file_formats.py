"""Write four predictions in the forms that people keep them in, to try `streammetrics eval` on.

docs/files.md has the command that reads each file. Writing the workbook needs openpyxl.
"""

import json
from pathlib import Path

import numpy as np
import openpyxl

LABELS, SCORES = [1, 0, 1, 0], [0.9, 0.25, 0.6, 0.7]
ROWS = list(zip(LABELS, SCORES, strict=True))

# A CSV without a header, and one whose cells are tensors as a training loop printed them.
Path("bare.csv").write_text("".join(f"{y},{p}\n" for y, p in ROWS))
printed = (f'tensor({y}),"tensor([{1 - p:.4f}, {p:.4f}])"\n' for y, p in ROWS)
Path("printed.csv").write_text("y,probs\n" + "".join(printed))

# A service's log, with the score in a nested field.
events = (json.dumps({"y": y, "out": {"model": "v2", "p": p}}) + "\n" for y, p in ROWS)
Path("log.jsonl").write_text("".join(events))

# Two arrays whose rows are in the same order.
np.save("scores.npy", SCORES)
np.save("labels.npy", LABELS)

# A workbook with a title above its header, and scores shown as percentages.
book = openpyxl.Workbook()
sheet = book.active
for row in [
    ["Cases of March"],
    [],
    ["Fraud", "Risk"],
    *(("yes" if y else "no", p) for y, p in ROWS),
]:
    sheet.append(row)
for cell in sheet["B"]:
    cell.number_format = "0%"
book.save("review.xlsx")

print("Wrote bare.csv, printed.csv, log.jsonl, scores.npy, labels.npy and review.xlsx")
