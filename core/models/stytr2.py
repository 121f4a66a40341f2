"""Reading a published StyTr2 checkpoint: three state dicts under the authors' key names."""

import re
from pathlib import Path

from torch import Tensor

from core.errors import StylepressError, first_line
from core.models.pickles import read_state_dict

PARTS = ("embedding", "transformer", "decoder")
# Where the nine convolutions stand in the authors' nn.Sequential.
CONVS = {
    "1": "0", "5": "1.conv", "8": "2", "11": "3", "14": "4",
    "18": "5.conv", "21": "6", "25": "7.conv", "28": "8",
}  # fmt: skip
RENAMES = {
    r"^encoder_c": "content_encoder",
    r"^encoder_s": "style_encoder",
    r"^new_ps": "position.project",
    r"linear1": "feed_forward.expand",
    r"linear2": "feed_forward.project",
    r"(_encoder.*)(self_attn|norm1)": r"\1attention.\2",
    r"(_encoder.*)norm2|(^decoder.*)norm3": r"\1\2feed_forward.norm",
    r"(^decoder.*)(self_attn|norm1)": r"\1first.\2",
    r"(^decoder.*)(multihead_attn|norm2)": r"\1second.\2",
    r"(self|multihead)_attn\.": "",
    r"norm\d": "norm",
    r"out_proj": "out",
}


def read_stytr2(folder: Path) -> dict[str, Tensor]:
    """The folder's latest complete checkpoint, under our key names."""
    iterations = [
        {path.stem.rpartition("_")[2] for path in folder.glob(f"{part}_iter_[0-9]*.pth")}
        for part in PARTS
    ]
    complete = [int(number) for number in set.intersection(*iterations) if number.isdigit()]
    if not complete:
        raise StylepressError(
            f"{folder} is not a StyTr2 checkpoint; it needs {{{','.join(PARTS)}}}_iter_N.pth "
            "with one N (for a training run, name its model.safetensors)"
        )
    embedding, transformer, decoder = (
        read_state(folder / f"{part}_iter_{max(complete)}.pth") for part in PARTS
    )
    state = {f"embed.{key.replace('proj.', 'project.')}": value for key, value in embedding.items()}
    for key, value in decoder.items():
        index, _, kind = key.partition(".")
        state[f"image_decoder.convs.{CONVS.get(index)}.{kind}"] = value
    for key, value in transformer.items():
        for pattern, replacement in RENAMES.items():
            key = re.sub(pattern, replacement, key)
        state |= split_projection(key, value)
    return state


def read_state(path: Path) -> dict[str, Tensor]:
    try:
        state = read_state_dict(path)
        return {key.removeprefix("module."): value.float() for key, value in state.items()}
    except Exception as error:  # A damaged pickle can raise anything.
        raise StylepressError(
            f"{path} is damaged or is not a plain state dict ({first_line(error)[:80]}); "
            "download it again"
        ) from error


def split_projection(key: str, value: Tensor) -> dict[str, Tensor]:
    """PyTorch stacks Q, K and V in one matrix; we keep K and V apart, to compute them once."""
    match = re.fullmatch(r"(.*\.(\d+))\.(\w+)\.in_proj_(weight|bias)", key)
    if not match:
        return {key: value}
    layer, index, block, kind = match.groups()
    if block == "attention":
        memory = f"{layer}.memory"
    else:
        memory = f"decoder.memories.{2 * int(index) + (block == 'second')}"
    names = (f"{layer}.{block}.query", f"{memory}.key", f"{memory}.value")
    return {f"{name}.{kind}": part for name, part in zip(names, value.chunk(3), strict=False)}
