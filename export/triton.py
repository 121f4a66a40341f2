"""Write a Triton Inference Server model repository for a bundle."""

import shutil
from pathlib import Path
from typing import Any

from core import cli
from core.bundle import CONTENT, PAINTED, ROLES, STYLE, Bundle, Engines, Shape, graph_file
from core.errors import StylepressError
from core.files import atomic

MODELS = {STYLE: "encode_style", CONTENT: "paint_with_code"}
ENSEMBLE = "paint_with_picture"
# The longest that a request waits for others of its size.
BATCH_DELAY_MICROSECONDS = 2000

type Config = dict[str, Any]


def ports(tensors: dict[str, Shape]) -> list[Config]:
    """Triton leaves the batch axis out."""
    return [
        {
            "name": name,
            "data_type": "TYPE_UINT8" if name in (STYLE, CONTENT, PAINTED) else "TYPE_FP32",
            "dims": [-1 if isinstance(axis, str) else axis for axis in shape[1:]],
        }
        for name, shape in tensors.items()
    ]


def configs(bundle: Bundle, platform: str, device: str, batch: int) -> list[Config]:
    tensors = bundle.manifest.tensors
    models: list[Config] = [
        {
            "name": MODELS[role],
            "platform": platform,
            "max_batch_size": batch,
            "input": ports(tensors[role]["inputs"]),
            "output": ports(tensors[role]["outputs"]),
            "dynamic_batching": {"max_queue_delay_microseconds": BATCH_DELAY_MICROSECONDS},
            "instance_group": [{"kind": "KIND_CPU" if device == "cpu" else "KIND_GPU"}],
        }
        for role in ROLES
    ]
    code = tensors[STYLE]["outputs"]
    given = {
        name: shape
        for role in ROLES
        for name, shape in tensors[role]["inputs"].items()
        if name not in code
    }
    steps = [
        {
            "model_name": MODELS[role],
            "model_version": -1,
            "input_map": {name: name for name in tensors[role]["inputs"]},
            "output_map": {name: name for name in tensors[role]["outputs"]},
        }
        for role in ROLES
    ]
    ensemble = {
        "name": ENSEMBLE,
        "platform": "ensemble",
        "max_batch_size": batch,
        "input": ports(given),
        "output": ports(tensors[CONTENT]["outputs"]),
        "ensemble_scheduling": {"step": steps},
    }
    return [*models, ensemble]


def full_tensorrt_engines(bundle: Bundle) -> Engines:
    """Triton has no backend for TensorRT-RTX's plans."""
    engines = [engines for engines in bundle.manifest.engines if engines.library == "tensorrt"]
    if not engines:
        raise StylepressError(
            f"{bundle.folder} has no TensorRT engines; "
            f"run python -m export.engine {bundle.folder} --batch 8 "
            "on the server's GPU with Triton's TensorRT version, or leave out --engines"
        )
    return engines[-1]


def main(arguments: list[str] | None = None) -> None:
    parser = cli.Parser("export.triton", __doc__)
    add = parser.add_argument
    add("bundle", metavar="BUNDLE")
    add("-o", "--output", type=Path, required=True, metavar="REPO")
    add(
        "--engines",
        action="store_true",
        help="serve the bundle's TensorRT engines, not its ONNX graphs",
    )
    add(
        "--device",
        choices=("cuda", "cpu"),
        default="cuda",
        help="for ONNX graphs: FP16 on cuda, FP32 on cpu",
    )
    add(
        "--batch",
        type=cli.positive,
        default=8,
        metavar="N",
        help="the largest batch, for ONNX graphs",
    )
    args = parser.parse_args(arguments)
    bundle = Bundle.open(args.bundle)
    if args.output.is_file() or any(args.output.glob("*")):
        raise StylepressError(
            f"{args.output} exists and is not empty; choose another -o, or delete it"
        )

    from google.protobuf import json_format, text_format
    from tritonclient.grpc.model_config_pb2 import ModelConfig

    if args.engines:
        engines = full_tensorrt_engines(bundle)
        files, stored_as = {role: engines.file(role) for role in ROLES}, "model.plan"
        models = configs(bundle, "tensorrt_plan", "cuda", engines.max_batch)
    else:
        precision = "fp32" if args.device == "cpu" else "fp16"
        files, stored_as = {role: graph_file(role, precision) for role in ROLES}, "model.onnx"
        models = configs(bundle, "onnxruntime_onnx", args.device, args.batch)
    with atomic(args.output) as repository:
        for config in models:
            # An ensemble has no file, but Triton wants its version folder all the same.
            (repository / config["name"] / "1").mkdir(parents=True)
            text = text_format.MessageToString(
                json_format.ParseDict(config, ModelConfig()), use_short_repeated_primitives=True
            )
            (repository / config["name"] / "config.pbtxt").write_text(text)
        for role, name in files.items():
            shutil.copyfile(bundle.verified(name), repository / MODELS[role] / "1" / stored_as)
    print(
        f"wrote {args.output}: {', '.join(config['name'] for config in models)} on "
        f"{models[0]['platform']}"
    )


if __name__ == "__main__":
    cli.run(main, extra="triton")
