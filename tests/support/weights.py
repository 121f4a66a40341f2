from dataclasses import replace

import torch
from torch import nn

from core.models import PRESETS, build


@torch.no_grad()
def lively(preset, **changes):
    """Seeded weights under which content, style and position all show, mostly within 0..1."""
    torch.manual_seed(0)
    model = build(replace(PRESETS[preset], **changes)).eval()
    for name, module in model.named_modules():
        if isinstance(module, nn.Linear | nn.Conv2d):
            gain = (
                4 if name == "embed.project" else 0.6 if name.endswith((".out", "project")) else 1
            )
            # Or its skips would drown out the transformer.
            decodes = name.startswith(("image_decoder", "generator"))
            gain *= 2 if preset.endswith("-lite") and decodes else 1
            module.weight.normal_()
            # Without a mean, the part that all pictures share does not drown out their differences.
            module.weight -= module.weight.mean(tuple(range(1, module.weight.ndim)), keepdim=True)
            module.weight *= gain / module.weight[0].numel() ** 0.5
    decoder = model.generator if model.config.family == "tggan" else model.image_decoder
    last = [module for module in decoder.modules() if isinstance(module, nn.Conv2d)][-1]
    outputs = []
    with last.register_forward_hook(lambda *hooked: outputs.append(hooked[-1])):
        model(torch.rand(1, 3, 64, 64), torch.rand(1, 3, 64, 64))
    centre, spread = (0, 1) if model.config.modulated else (0.5, 0.08)
    scale = spread / outputs[0].std((0, 2, 3))
    last.weight *= scale[:, None, None, None]
    last.bias.copy_(centre + (last.bias - outputs[0].mean((0, 2, 3))) * scale)
    return model
