"""A PyTorch job that keeps a folder for each save. Its argument may plant a bug.

torn       takes the newest folder, whole or not
forgetful  does not restore the optimizer
lenient    goes on without the optimizer's file if that is missing or damaged
"""

import sys
from pathlib import Path

import torch

habit = sys.argv[1]
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)


def try_load(path):
    try:
        return torch.load(path)
    except Exception:
        if habit == "torn":
            raise
        return None


start = 0
for folder in sorted(Path("ckpt").glob("step-*"), reverse=True):
    weights, moments = try_load(folder / "model.pt"), try_load(folder / "optimizer.pt")
    if weights is None or (moments is None and habit != "lenient"):
        continue
    model.load_state_dict(weights)
    if moments is not None and habit != "forgetful":
        optimizer.load_state_dict(moments)
    start = int(folder.name.removeprefix("step-"))
    break

for step in range(start + 1, 21):
    inputs = torch.randn(16, 8, generator=torch.Generator().manual_seed(step))
    loss = torch.nn.functional.mse_loss(model(inputs), inputs.sum(dim=1, keepdim=True))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item()!r}")
    if step % 5 == 0 and step < 20:
        (folder := Path(f"ckpt/step-{step:04}")).mkdir(parents=True, exist_ok=True)
        torch.save(model.state_dict(), folder / "model.pt")
        torch.save(optimizer.state_dict(), folder / "optimizer.pt")
Path("final.txt").write_text(repr([parameter.tolist() for parameter in model.parameters()]))
