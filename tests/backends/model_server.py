"""A loopback script that serves a real, tiny model in the wire format of each kind of server."""

import torch

from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.local import load_model
from tests.loopback import Response


class ModelServer:
    def __init__(self, kind, folder, context=512):
        self.kind, self.context = kind, context
        self.load(folder)

    def load(self, folder):
        checkpoint = Checkpoint(str(folder))
        self.model, self.tokenizer = load_model(checkpoint, "causal", "float32"), checkpoint.tokenizer
        self.digest = checkpoint.weights_digest

    def __call__(self, request):
        routes = {
            "vllm": {"/v1/completions": self._vllm},
            "llama.cpp": {"/completion": self._llama},
            "ollama": {
                "/api/generate": self._ollama,
                "/api/tags": lambda _: {"models": [{"name": "tiny:latest", "digest": self.digest}]},
                "/api/version": lambda _: {"version": "0.24.0"},
            },
            "openai": {"/v1/completions": self._openai},
        }[self.kind] | {"/v1/models": self._models}
        return routes[request.path](request.body) if request.path in routes else Response(b"not found", 404)

    def _models(self, _):
        entry = {
            "vllm": {"owned_by": "vllm", "max_model_len": self.context},
            "llama.cpp": {"owned_by": "llamacpp", "meta": {"n_ctx": self.context}},
            "ollama": {"owned_by": "library", "id": "tiny:latest"},
            "openai": {"owned_by": "system"},
        }[self.kind]
        return {"object": "list", "data": [{"id": "tiny", **entry}]}

    @torch.inference_mode()
    def _decode(self, prompt, length, top, chosen=()):
        """The prompt's length, each token with the reported log-probabilities, the text, and why it ended."""
        tokens = self.tokenizer(prompt)["input_ids"] if isinstance(prompt, str) else prompt  # text gets a BOS
        answer, tops = [], []
        while len(answer) < length and answer[-1:] != [self.tokenizer.eos_token_id]:
            logprobs = self.model(torch.tensor([tokens + answer])).logits[0, -1].log_softmax(-1)
            answer.append(int(logprobs.argmax()))
            shown = [answer[-1], *chosen] if chosen else logprobs.topk(top).indices.tolist()
            tops.append({token: float(logprobs[token]) for token in shown})
        reason = "stop" if answer[-1] == self.tokenizer.eos_token_id else "length"
        return len(tokens), answer, tops, self._text(*answer), reason

    def _text(self, *tokens):
        return self.tokenizer.decode(tokens, skip_special_tokens=True)

    def _openai(self, body, name=None):
        name = name or self._text
        if self.kind == "openai" and (not isinstance(body["prompt"], str) or body["logprobs"] > 5):
            return Response({"error": {"message": "invalid request"}}, 400)
        chosen = body.get("logprob_token_ids", ())
        read, answer, tops, text, reason = self._decode(body["prompt"], body["max_tokens"], body["logprobs"], chosen)
        logprobs = {"tokens": [*map(name, answer)], "top_logprobs": [{name(t): p for t, p in x.items()} for x in tops]}
        choice = {"text": text, "logprobs": logprobs, "finish_reason": reason}
        return {"choices": [choice], "usage": {"prompt_tokens": read}}

    def _vllm(self, body):
        if isinstance(body["prompt"][0], list):
            each = [self._vllm(body | {"prompt": prompt}) for prompt in body["prompt"]]
            choices = [it["choices"][0] | {"index": index} for index, it in enumerate(each)]
            return {"choices": choices, "usage": {"prompt_tokens": sum(it["usage"]["prompt_tokens"] for it in each)}}
        return self._openai(body, "token_id:{}".format if body.get("return_tokens_as_token_ids") else None)

    def _listed(self, answer, tops, with_ids):
        def entry(token, top):
            return {"token": self._text(token), "logprob": top[token], **({"id": token} if with_ids else {})}

        return [
            entry(token, top) | {"top_logprobs": [entry(other, top) for other in top]}
            for token, top in zip(answer, tops, strict=True)
            if "\ufffd" not in self._text(token)  # part of a character is held back
        ]

    def _llama(self, body):
        read, answer, tops, text, reason = self._decode(body["prompt"], body["n_predict"], body["n_probs"])
        ending = {"stop_type": "eos" if reason == "stop" else "limit", "tokens_evaluated": read}
        return {
            "content": text,
            "tokens": answer,
            "completion_probabilities": self._listed(answer, tops, True),
        } | ending

    def _ollama(self, body):
        prompt = body["prompt"] if body.get("raw") else f"user: {body['prompt']}"
        read, answer, tops, text, reason = self._decode(prompt, body["options"]["num_predict"], body["top_logprobs"])
        ending = {"done": True, "done_reason": reason, "prompt_eval_count": read}
        return {"response": text, "logprobs": self._listed(answer, tops, False)} | ending
