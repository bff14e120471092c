"""The HTTP back end: a model on a vLLM, llama.cpp, Ollama or OpenAI-style server."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.protocols import Chatter, Classifier, Completer
from guardlab.backends.quantization import Quantization
from guardlab.core.errors import InputError, require_choice, require_range

if TYPE_CHECKING:
    from guardlab.backends.http_completer import Continuer
    from guardlab.backends.served import Served


class HttpBackend:
    def __init__(
        self,
        url: str,
        model: str | None = None,
        server: Literal["auto", "vllm", "llama.cpp", "ollama", "openai"] = "auto",
        key_env: str | None = None,
        revision: str | None = None,
        top_logprobs: int | None = None,
        concurrency: int = 8,
        timeout_s: float = 300.0,
        retries: int = 4,
        quant: Quantization | None = None,
    ) -> None:
        from guardlab.backends.dialects import DIALECTS
        from guardlab.backends.web import WebClient

        require_choice("backend.server", server, ("auto", *DIALECTS))
        if top_logprobs is not None:
            require_range("backend.top_logprobs", top_logprobs, 2)
        if quant is not None and quant.level != "none":
            raise InputError(
                f"quant={quant.level} cannot change a server's model. Serve a quantized one, and use quant=none."
            )
        self._client = WebClient(
            url,
            setting="backend",
            key_env=key_env,
            concurrency=concurrency,
            timeout_s=timeout_s,
            retries=retries,
        )
        self.concurrency = concurrency
        self._model = model
        self._server = server
        self._revision = revision
        self._top_logprobs = top_logprobs

    def describe(self) -> dict[str, Any]:
        return dict(self._continuer.description)

    @property
    def is_identified(self) -> bool:
        """Whether `describe` tells the served model from any other, so that its verdicts may be cached."""
        return self.describe()["identity"] is not None

    def completer(self, checkpoint: Checkpoint, mask: Path | None) -> Completer:
        from guardlab.backends.http_completer import HttpCompleter

        if mask is not None:
            raise InputError(
                "guard.mask cannot change a server's model. Serve the repair's model/ folder, which holds the mask, "
                "and use guard.mask=null."
            )
        if checkpoint.adapter is not None:
            raise InputError(
                f"guard.adapter cannot change a server's model. Serve it with {checkpoint.adapter.name} applied, "
                "name that model with backend.model=, and use guard.adapter=null."
            )
        return HttpCompleter(self._continuer, checkpoint)

    def classifier(self, checkpoint: Checkpoint, mask: Path | None) -> Classifier:
        raise InputError("backend=http runs only guards that write their verdict. Use backend=transformers.")

    def chatter(self, model: str, key: str = "model") -> Chatter:
        from guardlab.backends.http_chat import HttpChatter

        return HttpChatter(lambda: self._find(self._model or model, "backend.model" if self._model else key))

    @cached_property
    def _continuer(self) -> "Continuer":
        from guardlab.backends.http_completer import Continuer

        return Continuer(self._find(self._model, "backend.model"), self._top_logprobs)

    def _find(self, model: str | None, key: str) -> "Served":
        from guardlab.backends.served import find

        return find(self._client, self._server, model, self._revision, key)
