"""Permutation importance on real PyTorch modules, against their closed forms."""

import copy

import numpy as np
import pytest
import torch
from scipy import special
from sklearn import metrics as sk
from torch import nn

from bayesselect import PermutationImportance

FEATURES = ["body mass", "age"]


def linear(weights):
    layer = nn.Linear(2, len(weights), bias=False)
    layer.load_state_dict({"weight": torch.tensor(weights, dtype=torch.float32)})
    return layer


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_evaluation_mode_is_used_and_then_undone(mixed, agrees, dtype):
    module = nn.Sequential(nn.BatchNorm1d(2, eps=1e-12), nn.Dropout(0.5), linear([[2, 0]])).to(dtype)
    module[2].eval()
    state = copy.deepcopy(module.state_dict())
    r2 = sk.r2_score(mixed.y, 2 * mixed["body mass"])
    found = agrees(mixed, FEATURES, "y", module, "r2", r2, lambda table: 2 * table["body mass"], n_jobs=2)
    assert found.to_frame().importance["age"] == 0
    assert [layer.training for layer in module.modules()] == [True, True, True, False]
    assert all(torch.equal(state[name], value) for name, value in module.state_dict().items())
    assert torch.is_grad_enabled()


@pytest.mark.parametrize("last", [nn.Identity(), nn.Softmax(1), nn.LogSoftmax(1)])
def test_logits_or_probabilities_of_each_class(mixed, agrees, last):
    data = mixed.assign(answer=np.where(mixed.flag, "yes", "no"))
    module = nn.Sequential(linear([[-1, 3], [1, 3]]), last)
    yes = special.expit(2 * data["body mass"])
    agrees(data, FEATURES, "answer", module, "roc_auc", sk.roc_auc_score(data.flag, yes))
    agrees(data, FEATURES, "answer", module, "neg_log_loss", -sk.log_loss(data.flag, yes))
    agrees(data, FEATURES, "answer", module, "accuracy", np.mean((yes > 0.5) == data.flag))
    weights = [[-1, 1], [0, 1], [1, 1]]
    probabilities = special.softmax(data[FEATURES].to_numpy() @ np.transpose(weights), axis=1)
    module = nn.Sequential(linear(weights), last)
    agrees(data, FEATURES, "code", module, "neg_log_loss", -sk.log_loss(data.code, probabilities))


def test_one_logit(mixed, agrees):
    module = linear([[2, 0]])
    agrees(mixed, FEATURES, "flag", module, "roc_auc", sk.roc_auc_score(mixed.flag, mixed["body mass"]))
    for metric, message in ("accuracy", "sigmoid"), ("neg_log_loss", "greater than 1"):
        with pytest.raises(ValueError, match=message):
            PermutationImportance(mixed, FEATURES, "flag", module, metric)
    accuracy = np.mean((mixed["body mass"] > 0) == mixed.flag)
    agrees(mixed, FEATURES, "flag", nn.Sequential(module, nn.Sigmoid()), "accuracy", accuracy)


def test_several_inputs_or_outputs_say_what_to_pass(mixed):
    for module in nn.Bilinear(1, 1, 1), nn.RNN(2, 1):
        with pytest.raises(TypeError, match="Pass a function"):
            PermutationImportance(mixed, FEATURES, "y", module, "r2")
        assert module.training
