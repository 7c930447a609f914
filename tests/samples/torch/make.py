"""Writes the files beside this one. Two hold the same values in different layouts."""

import torch

weight, bias = torch.arange(6.0).reshape(2, 3), torch.tensor([7, 8])
torch.save({"model": {"weight": weight, "bias": bias}, "step": 3}, "plain.pt")
views = {"bias": torch.tensor([0, 7, 8])[1:], "weight": weight.t().contiguous().t()}
torch.save({"step": 3, "model": views}, "views.pt")
weight[1, 1] += 0.5
torch.save({"model": {"weight": weight, "bias": bias}, "step": 3}, "changed.pt")
