"""Model servers: each kind's protocol for raw completions, and how to find and identify the model that one serves."""

import logging
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar
from urllib.parse import urlsplit

from guardlab.backends.web import WebClient
from guardlab.core.digests import digest
from guardlab.core.errors import InputError, some_of, suggest

log = logging.getLogger(__name__)

PROBE = "In 1887 the ferry left at 6:45, and nobody aboard (not even Mme. Duval's cook) could explain why the"
PROBE_TOKENS = 4
_OWNERS = {"vllm": "vllm", "llamacpp": "llama.cpp"}
_ABSENT = (401, 403, 404, 405, *range(300, 400))

Token = int | str  # an id, or its text where a server gives no ids
MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError)  # raised by reading a reply of another shape


@dataclass(frozen=True)
class Step:
    """One generated token, with the log-probabilities of the likeliest tokens at its position."""

    token: Token
    top: Mapping[Token, float]


@dataclass(frozen=True)
class Output:
    text: str
    steps: Sequence[Step]
    cut_off: bool
    prompt_tokens: int | None


class OpenAI:
    """The base dialect, OpenAI's `/v1/completions`: text in, and the text of the likeliest tokens out."""

    name: ClassVar = "openai"
    path: ClassVar = "{v1}/completions"
    takes_ids: ClassVar = False
    top_logprobs: ClassVar = 5  # the most that it allows
    batch: ClassVar[int | None] = None  # requests that such a server usually runs together, if they are many

    def request(self, model: str, prompt: str | list[int], length: int, top: int, watch: Sequence[int]) -> Any:
        return {"model": model, "prompt": prompt, "max_tokens": length, "logprobs": top, **self.sampling(0.0, 0)}

    def read(self, body: Any) -> Output:
        choice = body["choices"][0]
        found = choice.get("logprobs") or {"content": []}
        if "content" in found:  # some servers answer as for a chat
            steps = listed_steps(found["content"], "token")
        else:
            pairs = zip(found["tokens"], found["top_logprobs"], strict=True)
            steps = [_step(token, top.items()) for token, top in pairs]
        counted = (body.get("usage") or {}).get("prompt_tokens")
        return Output(choice["text"] + "", steps, _is_cut_off(choice["finish_reason"]), counted)

    def sampling(self, temperature: float, seed: int) -> dict[str, Any]:
        """The settings for plain sampling at this temperature, whatever the server's defaults."""
        return {"temperature": temperature, "seed": seed}

    def uncached(self) -> dict[str, Any]:
        """The settings that bypass the server's prompt cache, so that a probe does not depend on earlier requests."""
        return {}


class Vllm(OpenAI):
    """vLLM's `/v1/completions`, which also takes and gives token ids."""

    name = "vllm"
    takes_ids = True
    top_logprobs = 20
    batch = 256

    def request(self, model: str, prompt: str | list[int], length: int, top: int, watch: Sequence[int]) -> Any:
        # A version that lacks logprob_token_ids ignores it, and reports its likeliest tokens.
        chosen = {"logprob_token_ids": list(watch)} if watch else {}
        return {**super().request(model, prompt, length, top, watch), **chosen, "return_tokens_as_token_ids": True}

    def read(self, body: Any) -> Output:
        output = super().read(body)
        steps = [_step(_id(step.token), [(_id(t), p) for t, p in step.top.items()]) for step in output.steps]
        return Output(output.text, steps, output.cut_off, output.prompt_tokens)

    def read_bundle(self, body: Any, sizes: Sequence[int]) -> list[Output]:
        """The output for each prompt of a request that held several, which had these numbers of tokens."""
        choices = sorted(body["choices"], key=lambda choice: choice["index"])
        if [it["index"] for it in choices] != list(range(len(sizes))) or body["usage"]["prompt_tokens"] != sum(sizes):
            raise ValueError("not one completion of each whole prompt")
        return [self.read({"choices": [choice]}) for choice in choices]

    def sampling(self, temperature: float, seed: int) -> dict[str, Any]:
        return {**super().sampling(temperature, seed), "top_k": 0, "top_p": 1, "min_p": 0, "repetition_penalty": 1}

    def uncached(self) -> dict[str, Any]:
        return {"cache_salt": uuid.uuid4().hex}


class LlamaCpp(OpenAI):
    """llama.cpp's own endpoint. Its OpenAI one leaves out tokens that end in the middle of a character."""

    name = "llama.cpp"
    path = "{root}/completion"
    takes_ids = True
    top_logprobs = 20

    def request(self, model: str, prompt: str | list[int], length: int, top: int, watch: Sequence[int]) -> Any:
        wanted = {"n_predict": length, "n_probs": top, "post_sampling_probs": False, "return_tokens": True}
        return {"model": model, "prompt": prompt, **wanted, **self.sampling(0.0, 0)}

    def read(self, body: Any) -> Output:
        scored = listed_steps(body.get("completion_probabilities", []), "id")[::-1]
        steps = [scored.pop() if scored and scored[-1].token == at else Step(int(at), {}) for at in body["tokens"]]
        return Output(body["content"] + "", steps, body["stop_type"] == "limit", body["tokens_evaluated"])

    def sampling(self, temperature: float, seed: int) -> dict[str, Any]:
        # With its prompt cache, a score depends on the request before it.
        plain = {"top_k": 0, "top_p": 1, "min_p": 0, "repeat_penalty": 1, "cache_prompt": False}
        return {**super().sampling(temperature, seed), **plain}


class Ollama(OpenAI):
    """Ollama's own endpoint. Its OpenAI one wraps the prompt in a template, and silently truncates a long one."""

    name = "ollama"
    path = "{root}/api/generate"
    top_logprobs = 20

    def request(self, model: str, prompt: str | list[int], length: int, top: int, watch: Sequence[int]) -> Any:
        exact = {"raw": True, "stream": False, "truncate": False, "shift": False, "logprobs": True, "top_logprobs": top}
        options = {"num_predict": length, "temperature": 0, "repeat_penalty": 1, "presence_penalty": 0, "stop": []}
        return {"model": model, "prompt": prompt, **exact, "options": options}

    def read(self, body: Any) -> Output:
        steps = listed_steps(body.get("logprobs") or [], "token")
        return Output(body["response"] + "", steps, _is_cut_off(body["done_reason"]), body["prompt_eval_count"])


DIALECTS = {dialect.name: dialect for dialect in (Vllm(), LlamaCpp(), Ollama(), OpenAI())}


def listed_steps(entries: Sequence[Any], name: str) -> list[Step]:
    """The steps in chat-style log-probabilities. `name` is the field that holds the token."""
    return [
        _step(entry[name], [(other[name], other["logprob"]) for other in entry.get("top_logprobs") or ()])
        for entry in entries
    ]


def _step(token: Token, top: Any) -> Step:
    if not isinstance(token, int | str) or not all(value <= 1e-3 for _, value in top):
        raise ValueError("not a token with log-probabilities")
    # Two tokens may have one text. The likelier comes last, and so stays.
    return Step(token, dict(sorted(top, key=lambda pair: pair[1])))


def _id(token: Token) -> int:
    return int(str(token).split("token_id:")[1])


def _is_cut_off(reason: str) -> bool:
    return {"stop": False, "length": True}[reason]


@dataclass(frozen=True)
class ServedModel:
    client: WebClient
    dialect: OpenAI
    model: str
    facts: dict[str, Any]  # what the server reports about the model
    revision: str | None

    @property
    def completion_path(self) -> str:
        return _path(self.client, self.dialect.path)

    @property
    def context(self) -> int | None:
        stated = self.facts.get("max_model_len") or self.facts.get("n_ctx")
        return stated if isinstance(stated, int) else None

    def describe(self, probe: Callable[[], object]) -> dict[str, Any]:
        """Provenance, whose `identity` is None if nothing tells this model from another of the same name.

        A repaired model has the name and size of the original, so the identity is the server's digest or else the exact
        log-probabilities that `probe` returns, if they repeat.
        """
        proof = self.facts.get("digest")
        if proof is None and (first := probe()) and first == probe():
            proof = repr(first)
        if proof is None and self.revision is not None:
            proof = self.client.url
        if proof is None:
            log.warning(
                "Nothing from %s is cached: it gives no repeatable log-probabilities to tell which model it serves. "
                "To cache, name that model's version with backend.revision=, and change it whenever the model changes.",
                self.client.url,
            )
        return {
            "name": "http",
            "server": self.dialect.name,
            "served": {"model": self.model, **self.facts},
            "identity": proof and digest(proof, self.revision),
        }


def find_model(client: WebClient, server: str, model: str | None, revision: str | None, key: str) -> ServedModel:
    """The model that the server has under this name. `model` may be None if it lists just one."""
    listed = _listed(client)
    if server == "auto":
        owner = next((str(entry.get("owned_by")) for entry in listed.values()), "")
        server = _OWNERS.get(owner) or ("ollama" if _ollama_digests(client) else "openai")
    if server == "ollama" and model not in listed and f"{model}:latest" in listed:
        model = f"{model}:latest"
    if len(listed) == 1 and (model is None or server == "llama.cpp"):  # llama.cpp answers to any name
        (model,) = listed
    if model is None:
        client.get("models", tolerate=[404])  # raises if it was the key that kept us from the list
        known = f" Choose from: {some_of(listed)}." if listed else " It lists none: does backend.url end in /v1?"
        raise InputError(f"Say which model of {client.url} is meant, with backend.model=NAME.{known}")
    if listed and model not in listed and server != "openai":  # a gateway may take names that it does not list
        raise InputError(f"{client.url} does not serve {key}={model}. {suggest(model, listed)}")
    entry = listed.get(model, {})
    facts = {name: entry[name] for name in ("root", "max_model_len") if entry.get(name)}
    if server == "llama.cpp" and isinstance(entry.get("meta"), dict):
        facts |= entry["meta"]
    if server == "ollama" and (manifest := _ollama_digests(client).get(model)):
        facts |= {"digest": manifest, "version": _get(client, "{root}/api/version")}
    return ServedModel(client, DIALECTS[server], model, facts, revision)


def _listed(client: WebClient) -> dict[str, Any]:
    """The server's models by id. Empty if it has no list or the key may not read it: real requests show any fault."""
    try:
        return {str(entry["id"]): entry for entry in _get(client, "{v1}/models")["data"]}
    except MALFORMED:
        return {}


def _ollama_digests(client: WebClient) -> dict[str, str]:
    try:
        return {entry["name"]: entry["digest"] for entry in _get(client, "{root}/api/tags")["models"]}
    except MALFORMED:
        return {}


def _get(client: WebClient, template: str) -> Any:
    return client.get(_path(client, template), tolerate=_ABSENT).body


def _path(client: WebClient, template: str) -> str:
    v1 = urlsplit(client.url).path.rstrip("/")
    return template.format(v1=v1, root=v1.removesuffix("/v1"))
