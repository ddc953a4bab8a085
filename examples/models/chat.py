"""Chat with a small language model on the CPU. Concurrent calls share each step of the model.

An answer outlives its worker: the next one goes on from the tokens that the reader has.
"""

import asyncio
import dataclasses
import json
import os
from typing import Annotated, Any, Literal

import pydantic
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import actionmesh as am

MODEL = os.environ.get("CHAT_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")
BATCH_SIZE = 8
# The most tokens in a prompt and its answer, which bounds the memory of a batch.
CONTEXT = 2048

# A piece of an answer. Its attribute "tokens" has its ids, since encoding the text again could give others.
Piece = Annotated[am.Chunk, am.Port(type="text/plain")]


class Message(pydantic.BaseModel):
    role: str
    content: str


class Options(pydantic.BaseModel):
    """The rest of a chat request. Other keys are ignored."""

    max_tokens: int = pydantic.Field(128, ge=1)
    temperature: float = pydantic.Field(0, ge=0, le=2, description="With 0, the likeliest token is taken.")


@dataclasses.dataclass
class Usage:
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


@dataclasses.dataclass
class Answer:
    usage: Usage
    finish_reason: Literal["stop", "length", "cancelled"]


@dataclasses.dataclass
class Sequence:
    """The tokens of one call, and for each layer the keys and values of those that the model has read."""

    tokens: list[int]
    temperature: float
    cache: list[tuple[torch.Tensor, torch.Tensor]] = dataclasses.field(default_factory=list)


class Chat:
    def __enter__(self) -> None:
        self.tokenizer: Any = AutoTokenizer.from_pretrained(MODEL)
        self.model: Any = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)

    def __exit__(self, *exc: object) -> None:
        del self.model

    @am.action(slots=BATCH_SIZE, tags=["chat"], resumable=True)
    async def chat(
        self, ctx: am.Context, messages: list[Message], text: am.Writer[Piece], options: Options | None = None
    ) -> Answer:
        """Answers the last of the messages, token by token."""
        options = options or Options()
        prompt = self.encode(messages)
        limit = min(options.max_tokens, CONTEXT - len(prompt))
        said = [token for piece in await ctx.delivered() for token in json.loads(piece.attributes["tokens"])]
        sequence = Sequence(prompt + said, options.temperature)
        reason: Literal["stop", "length", "cancelled"] = "length"
        count, sent, unsent = len(said), len(self.decode(said)), []
        try:
            while count < limit and reason == "length":
                token = await self.next_token(sequence)
                sequence.tokens.append(token)
                unsent.append(token)
                count += 1
                if token == self.tokenizer.eos_token_id:
                    reason = "stop"
                answer = self.decode(sequence.tokens[len(prompt) :])
                if len(answer) > sent:
                    await text.put(am.Chunk(answer[sent:].encode(), "text/plain", {"tokens": json.dumps(unsent)}))
                    sent, unsent = len(answer), []
        except asyncio.CancelledError:
            reason = "cancelled"  # the caller still gets the usage
        return Answer(Usage(len(prompt), count, len(prompt) + count), reason)

    def encode(self, messages: list[Message]) -> list[int]:
        if not messages:
            raise am.Error("INVALID_ARGUMENT", "there are no messages")
        turns = [message.model_dump() for message in messages]
        prompt: list[int] = self.tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_dict=False)
        if len(prompt) >= CONTEXT:
            raise am.Error("OUT_OF_RANGE", f"the messages have {len(prompt)} tokens, and must have under {CONTEXT}")
        return prompt

    def decode(self, tokens: list[int]) -> str:
        """A character can span tokens, and is held back until it is whole."""
        text: str = self.tokenizer.decode(tokens, skip_special_tokens=True)
        return text.rstrip("\ufffd")

    @am.batched(max_size=BATCH_SIZE, max_wait=0.002)
    def next_token(self, sequences: list[Sequence]) -> list[int]:
        """Is one step for all calls. A call joins or leaves between two steps."""
        with torch.inference_mode():
            for sequence in sequences:
                if not sequence.cache:
                    self.read_prompt(sequence)
            scores = self.read_last_tokens(sequences)
            return [pick(row, sequence.temperature) for row, sequence in zip(scores, sequences, strict=True)]

    def read_prompt(self, sequence: Sequence) -> None:
        output = self.model(torch.tensor([sequence.tokens[:-1]]), logits_to_keep=1)
        sequence.cache = [(layer.keys, layer.values) for layer in output.past_key_values.layers]

    def read_last_tokens(self, sequences: list[Sequence]) -> torch.Tensor:
        """Returns the scores of each sequence's next token. Shorter sequences are padded on the left."""
        lengths = torch.tensor([len(sequence.tokens) for sequence in sequences])
        longest = int(lengths.max())
        cache = DynamicCache()
        for number, layer in enumerate(zip(*(sequence.cache for sequence in sequences), strict=True)):
            keys, values = zip(*layer, strict=True)
            cache.update(padded(keys, longest - 1), padded(values, longest - 1), number)
        output = self.model(
            torch.tensor([sequence.tokens[-1:] for sequence in sequences]),
            attention_mask=torch.arange(longest) >= longest - lengths[:, None],
            position_ids=lengths[:, None] - 1,
            past_key_values=cache,
        )
        for row, sequence in enumerate(sequences):
            own = (slice(row, row + 1), slice(None), slice(-len(sequence.tokens), None))
            sequence.cache = [(layer.keys[own], layer.values[own]) for layer in output.past_key_values.layers]
        scores: torch.Tensor = output.logits[:, -1]
        return scores


def padded(tensors: tuple[torch.Tensor, ...], length: int) -> torch.Tensor:
    return torch.cat([torch.nn.functional.pad(tensor, (0, 0, length - tensor.shape[2], 0)) for tensor in tensors])


def pick(scores: torch.Tensor, temperature: float) -> int:
    if temperature < 1e-3:  # nearer to 0, the division overflows and would fail the whole batch
        return int(scores.argmax())
    return int(torch.multinomial(torch.softmax(scores / temperature, dim=0), 1))


if __name__ == "__main__":
    am.run(Chat())
