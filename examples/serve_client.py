"""A typed answer from a local server. Start `fsm-guide serve MODEL --port 8000`, and then run
`python examples/serve_client.py http://127.0.0.1:8000/v1`.
"""

import sys
from typing import Literal

import openai
import pydantic


class Review(pydantic.BaseModel):
    sentiment: Literal["positive", "negative"]
    stars: int = pydantic.Field(ge=1, le=5)


client = openai.OpenAI(base_url=sys.argv[1], api_key="unused")
completion = client.chat.completions.parse(
    model=client.models.list().data[0].id,
    messages=[{"role": "user", "content": "Rate this review in JSON: A wonderful film!"}],
    response_format=Review,
)
review = completion.choices[0].message.parsed
print(repr(review))
