"""Training speed of the BiSRU against a padded nn.LSTM of the same width and depth, in fp32 and in bf16."""

import argparse
import statistics
from functools import partial

import torch
from setting import timed
from torch import nn
from worker_environment import restart_as_a_worker

from atc_plugins.neural.device import has_bf16
from atc_plugins.neural.sru import BiSRULayer

arguments = argparse.ArgumentParser(description=__doc__)
for name, default in {"hidden": 128, "layers": 3, "steps": 200, "rows": 32, "repeats": 15, "threads": 2}.items():
    arguments.add_argument(f"--{name}", type=int, default=default)
options = arguments.parse_args()
restart_as_a_worker()
torch.set_num_threads(options.threads)
torch.manual_seed(0)
hidden = options.hidden
inputs = torch.randn(options.steps, options.rows, hidden, requires_grad=True)
# What a classifier would pass back, so that only the recurrent layers are timed.
slope = torch.randn(options.steps, options.rows, 2 * hidden) / options.steps
slopes = {torch.float32: slope, torch.bfloat16: slope.bfloat16()}
mask = torch.ones(options.steps, options.rows, 1, dtype=torch.bool)


class BiSRU(nn.ModuleList):
    def forward(self, states):
        for layer in self:
            states = layer(states, mask)
        return (states,)


def step(network, optimizer, precision):
    optimizer.zero_grad()
    with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
        states = network(inputs)[0]
    states.backward(slopes[states.dtype])
    optimizer.step()


networks = {
    "BiSRU": BiSRU(BiSRULayer(size, hidden) for size in [hidden] + [2 * hidden] * (options.layers - 1)),
    "nn.LSTM": nn.LSTM(hidden, hidden, options.layers, bidirectional=True),
}
precisions = ["fp32", "bf16"] if has_bf16(torch.device("cpu")) else ["fp32"]
steps = {
    (name, precision): partial(step, network, torch.optim.AdamW(network.parameters(), fused=True), precision)
    for name, network in networks.items()
    for precision in precisions
}
# Taking turns spreads the machine's noise evenly. The first round only warms up.
rounds = [{key: timed(action)[1] for key, action in steps.items()} for _ in range(1 + options.repeats)][1:]
speeds = {key: options.steps * options.rows / statistics.median(one[key] for one in rounds) for key in steps}
for (name, precision), speed in speeds.items():
    print(f"{name:8} {precision} {speed:9,.0f} tokens/s")
ours, theirs = (max(speeds[name, precision] for precision in precisions) for name in networks)
print(f"== each at its faster precision: {ours / theirs:.2f} times as fast")
print(f"== in fp32: {speeds['BiSRU', 'fp32'] / speeds['nn.LSTM', 'fp32']:.2f} times as fast")
