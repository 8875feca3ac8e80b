"""A bare script for the Wine recipe: the same training, and two plots."""

import matplotlib.pyplot as plt
import torch
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

X, X_test, y, y_test = train_test_split(*load_wine(return_X_y=True), test_size=0.3, random_state=42)
scaler = StandardScaler().fit(X)
X, X_test = (torch.tensor(scaler.transform(part)).float() for part in (X, X_test))
y = torch.tensor(y)
torch.manual_seed(42)
model = torch.nn.Linear(13, 3)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
losses = []
for _ in range(200):
    loss = torch.nn.functional.cross_entropy(model(X), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
predicted = model(X_test).argmax(1).numpy()
print((predicted == y_test).mean())
plt.plot(losses)
plt.savefig("loss.png")
plt.figure()
plt.plot(y_test, "o", predicted, "x")
plt.savefig("predictions.png")
