"""Trains a network to read digits, though it is only ever told the sum of two. Needs PyTorch and scikit-learn."""

import torch
from sklearn.datasets import load_digits

import pdatalog

TRAINING_IMAGES, EPOCHS, PAIRS_PER_STEP = 1400, 30, 32

program = pdatalog.Program("""
    @exclusive digit(Image, D) per Image.
    0.1 :: digit(Image, D) :- between(1, 2, Image), between(0, 9, D).
    total(S) :- digit(1, A), digit(2, B), S is A + B.
""")
# The inputs are digit(1,0) to digit(2,9), and the answers total(0) to total(18), in that order.
add = program.compile("total(S)", inputs="digit(_, _)").to_torch()

torch.manual_seed(0)
# So small a network gains nothing from threads.
torch.set_num_threads(1)
images, digits = map(torch.tensor, load_digits(return_X_y=True))
images = images.float() / 16
training, held_out = torch.randperm(len(images)).split(TRAINING_IMAGES)
pairs = training.reshape(-1, 2)
sums = digits[pairs].sum(dim=1)

network = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10), torch.nn.Softmax(-1))
optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
for _ in range(EPOCHS):
    for step in torch.randperm(len(pairs)).split(PAIRS_PER_STEP):
        totals = add(network(images[pairs[step]]).flatten(1))
        loss = torch.nn.functional.nll_loss(totals.clamp(min=1e-30).log(), sums[step])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

right = network(images[held_out]).argmax(dim=1) == digits[held_out]
print(f"{right.float().mean():.1%} of {len(held_out)} unseen images are read correctly")
