"""Ranking beside greedy decoding: which of the world's regions is a city in?

The labels are the names of all subdivisions in ISO 3166-2, from the pycountry package. The answers
are model-labelled.
"""

import argparse
from collections import Counter

import pycountry
import transformers

import fsm_guide as fg
from fsm_guide.integrations.transformers import generate, rank

CASES = {
    "US state": (
        "Houston: Texas, Miami: Florida, Seattle: Washington, Chicago: Illinois, Denver: Colorado, "
        "Boston: Massachusetts, Atlanta: Georgia, Phoenix: Arizona, Detroit: Michigan, "
        "Las Vegas: Nevada, Nashville: Tennessee, New Orleans: Louisiana, Honolulu: Hawaii, "
        "Anchorage: Alaska, Baltimore: Maryland, Milwaukee: Wisconsin, Cleveland: Ohio, "
        "Philadelphia: Pennsylvania, San Diego: California, Minneapolis: Minnesota, Boise: Idaho, "
        "Albuquerque: New Mexico, Omaha: Nebraska, Louisville: Kentucky, Tulsa: Oklahoma, "
        "Charlotte: North Carolina, Buffalo: New York, Wichita: Kansas, Salt Lake City: Utah, "
        "Little Rock: Arkansas"
    ),
    "Canadian province": (
        "Toronto: Ontario, Vancouver: British Columbia, Calgary: Alberta, Winnipeg: Manitoba, "
        "Halifax: Nova Scotia, Saskatoon: Saskatchewan, Moncton: New Brunswick"
    ),
    "Australian state": (
        "Sydney: New South Wales, Melbourne: Victoria, Brisbane: Queensland, Hobart: Tasmania, "
        "Perth: Western Australia, Adelaide: South Australia"
    ),
    "Mexican state": "Guadalajara: Jalisco, Cancún: Quintana Roo, Hermosillo: Sonora",
    "Brazilian state": "Salvador: Bahia, Belo Horizonte: Minas Gerais, Recife: Pernambuco",
    "Indian state": "Kochi: Kerala, Kolkata: West Bengal, Amritsar: Punjab",
}
EXAMPLES = [("German state", "Dresden", "Sachsen"), ("US state", "Burlington", "Vermont")]


def chat_about(kind: str, city: str) -> list[dict[str, str]]:
    """Two examples teach the model to give the bare name."""
    chat = []
    for each_kind, each_city, answer in [*EXAMPLES, (kind, city, "")]:
        chat.append({"role": "user", "content": f"Which {each_kind} is {each_city} in?"})
        chat.append({"role": "assistant", "content": answer})
    return [{"role": "system", "content": "Answer with just the name."}, *chat[:-1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument(
        "--questions", type=int, nargs=2, default=(0, None), metavar=("START", "STOP")
    )
    arguments = parser.parse_args()
    model = transformers.AutoModelForCausalLM.from_pretrained(arguments.model).float()
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    regions = fg.Choice({region.name for region in pycountry.subdivisions})
    index = fg.compile(regions, fg.Vocabulary.from_pretrained(tokenizer))
    label_tokens = sum(map(len, tokenizer(list(regions.choices))["input_ids"]))
    cases = [(kind, *pair.split(": ")) for kind in CASES for pair in CASES[kind].split(", ")]
    if unknown := {answer for _, _, answer in cases} - set(regions.choices):
        raise SystemExit(f"This pycountry has other names for {unknown}.")

    read: list[int] = []  # How many tokens each forward pass took.
    model.get_input_embeddings().register_forward_hook(
        lambda _, ids, __: read.append(ids[0].numel())
    )
    totals: Counter[str] = Counter()
    for kind, city, answer in cases[slice(*arguments.questions)]:
        question = chat_about(kind, city)
        greedy = generate(model, tokenizer, question, index, do_sample=False, record=False).text
        read.clear()
        best = rank(model, tokenizer, question, index, top_k=1, batch_size=8)[0].text
        print(f"{city}, {answer}: greedy {greedy}, rank {best} ({sum(read)} tokens)", flush=True)
        totals["questions"] += 1
        totals["right, greedy"] += greedy == answer
        totals["right, rank"] += best == answer
        totals["tokens read by rank"] += sum(read)
    print(f"labels: {len(regions.choices):,}, of {label_tokens:,} tokens")
    for name, total in totals.items():
        print(f"{name}: {total:,}")


if __name__ == "__main__":
    main()
