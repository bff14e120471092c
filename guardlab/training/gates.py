"""Learnable gates on a frozen model's heads and neurons."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn

from guardlab.backends.mask import Mask, Site, UnitKind


class Gates(nn.Module):
    """Binary gates, one per unit. They are float32 whatever the model is, as small updates round away in bfloat16."""

    def __init__(self, sites: Sequence[Site], initial: float) -> None:
        super().__init__()
        self.sites = list(sites)
        ends = list(accumulate(site.count for site in sites))
        self._spans = {site.name: slice(end - site.count, end) for site, end in zip(sites, ends, strict=True)}
        device = self.sites[0].projection.weight.device
        self.weight = nn.Parameter(torch.full((ends[-1],), initial, dtype=torch.float32, device=device))

    def values(self, span: slice) -> Tensor:
        """The gates as 0 or 1, with a sigmoid's gradient: the straight-through equation 3 of the refusal-cue paper."""
        soft = self.weight[span].sigmoid()
        return (soft > 0.5).float() + (soft - soft.detach())

    @contextmanager
    def applied(self, complement: bool = False) -> Iterator[None]:
        """Run the model through the retained branch, or through the complementary one."""
        with ExitStack() as hooks:
            for site in self.sites:
                hooks.enter_context(site.projection.register_forward_pre_hook(partial(self._gate, site, complement)))
            yield

    def _gate(self, site: Site, complement: bool, _: Any, inputs: tuple[Tensor]) -> Tensor:
        gates = self.values(self._spans[site.name])
        scale = (1 - gates if complement else gates).repeat_interleave(site.width)
        return inputs[0] * scale.to(inputs[0].device, inputs[0].dtype)  # its layer may lie on another device

    def spans(self) -> dict[UnitKind, slice]:
        """The slice of the parameters that each kind of unit has. Sites of one kind are adjacent."""
        found: dict[UnitKind, slice] = {}
        for site in self.sites:
            span = self._spans[site.name]
            found[site.kind] = slice(found.get(site.kind, span).start, span.stop)
        return found

    def removed_mass(self) -> Tensor:
        """The share of units given to the complementary branch, averaged within each kind and summed."""
        return torch.stack([(1 - self.values(span)).mean() for span in self.spans().values()]).sum()

    def removed(self) -> dict[str, float]:
        return {f"removed/{kind}": float((self.values(span) <= 0.5).sum()) for kind, span in self.spans().items()}

    def mask(self) -> Mask:
        return Mask({name: (self.values(span) > 0.5).cpu() for name, span in self._spans.items()})


class RealGates(Gates):
    """Gates that scale their units by any number, and start at 1."""

    def __init__(self, sites: Sequence[Site]) -> None:
        super().__init__(sites, 1.0)

    def values(self, span: slice) -> Tensor:
        return self.weight[span]

    def scales(self) -> dict[str, Tensor]:
        return {name: self.weight[span].detach().cpu().clone() for name, span in self._spans.items()}


class RelaxedGates(RealGates):
    """Gates that slide between 0 and 1, and are rounded a few at a time while the others make up for it.

    Straight-through gates keep flipping until the last step, and each flip moves the clean scores.
    """

    rounded: Tensor  # the final value of each unit, or -1 while it is still free

    def __init__(self, sites: Sequence[Site]) -> None:
        super().__init__(sites)
        self.register_buffer("rounded", torch.full_like(self.weight, -1))

    @torch.no_grad()
    def settle(self, shares: dict[UnitKind, float], sensitivity: Tensor) -> None:
        """Round units, the most sensitive first, until each kind's share is reached, and keep all within bounds."""
        self.weight.clamp_(0, 1)
        for kind, span in self.spans().items():
            rounded = self.rounded[span]
            free = (rounded < 0).nonzero().flatten()
            due = max(0, len(free) - int((1 - shares[kind]) * len(rounded)))
            chosen = free[sensitivity[span][free].argsort(descending=True, stable=True)[:due]]
            rounded[chosen] = (self.weight[span][chosen] > 0.5).float()
        self.weight.copy_(torch.where(self.rounded < 0, self.weight, self.rounded))
