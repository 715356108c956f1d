"""The example of a hand-written batch loop, on a real model."""

import fsm_guide as fg
from examples.batch_loop import REQUESTS, serve


def test_each_row_gets_its_own_constraint_and_a_bad_request_fails_alone(smollm2_model):
    model, tokenizer = smollm2_model
    requests = [*REQUESTS, ("Count.", fg.Regex("[0-9]{200}"))]
    person, choice, free, impossible, cut_off = serve(model, tokenizer, requests, 24)
    assert REQUESTS[0][1].parse(person) == {"name": "Ada", "age": 36}
    assert choice in ("yes", "no")
    assert isinstance(impossible, fg.UnsatisfiableError)
    assert isinstance(cut_off, fg.TruncatedError)
    assert cut_off.partial_text.isdigit()

    chat = [{"role": "user", "content": REQUESTS[2][0]}]
    inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    alone = model.generate(**inputs, max_new_tokens=6, do_sample=False)
    start = inputs["input_ids"].shape[1]
    assert free.startswith(tokenizer.decode(alone[0, start:], skip_special_tokens=True))
