"""Train a small network on handwritten digits, and validate it in a plain PyTorch loop."""

import torch
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset, random_split

import streammetrics as sm

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
pixels, digits = load_digits(return_X_y=True)
data = TensorDataset(torch.tensor(pixels / 16).float(), torch.tensor(digits))
training, validation = random_split(data, [0.75, 0.25])
network = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10)).to(
    device
)
optimizer = torch.optim.Adam(network.parameters(), 0.01)
metrics = sm.MulticlassMetrics(10, top_k=[3], from_logits=True)

for epoch in range(5):
    for x, y in DataLoader(training, 32, shuffle=True):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(x.to(device)), y.to(device)).backward()
        optimizer.step()
    metrics.reset()
    with torch.no_grad():
        for x, y in DataLoader(validation, 128):
            metrics.update(y, network(x.to(device)))  # labels first, as in scikit-learn
    print(f"epoch {epoch}: {metrics}, top 3 {metrics.top_k_accuracy(3):.4f}")

print(f"The hardest digit is {metrics.f1(None).argmin()}")
