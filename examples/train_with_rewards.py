"""Teach a model to pick large numbers, by policy gradients on constrained samples."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import fsm_guide as fg
from fsm_guide.integrations.transformers import generate

name = "HuggingFaceTB/SmolLM2-135M-Instruct"
model = AutoModelForCausalLM.from_pretrained(name).float().requires_grad_(False)
tokenizer = AutoTokenizer.from_pretrained(name)
index = fg.compile(fg.Regex("[0-9]{2}"), fg.Vocabulary.from_pretrained(name))
optimizer = torch.optim.Adam(model.model.layers[-1].requires_grad_().parameters(), lr=5e-3)
prompt = "Pick a number: "
options = {"chat": False, "skip_forced": False, "num_return_sequences": 8}

for step in range(3):
    results = generate(model, tokenizer, prompt, index, seed=step, **options)
    rewards = torch.tensor([float(int(each.text) >= 50) for each in results])
    outputs, prompt_ids = [each.token_ids for each in results], results[0].prompt_ids
    rows = [torch.tensor(prompt_ids + output) for output in outputs]
    logits = model(torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)).logits
    logprobs = fg.masked_logprobs(logits[:, len(prompt_ids) - 1 : -1], outputs, index)
    loss = -((rewards - rewards.mean()) * logprobs.sum(dim=1)).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step}: mean reward {rewards.mean():.2f}")
