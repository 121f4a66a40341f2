"""Attention in a form that every runner fuses.

ONNX Runtime has flash kernels for its own MultiHeadAttention operator only. TensorRT and OpenVINO
fuse the plain pattern. So the graph calls the first, and defines it as the second in a local
function, which a runner uses when it has no kernel of that name.
"""

import onnx

DOMAIN = "com.microsoft"
OPERATOR = "MultiHeadAttention"
OPSET = 18


def attention_function(heads: int, head_size: int) -> onnx.FunctionProto:
    """Q is scaled before the product and nothing precedes the softmax, as TensorRT's fusion asks."""
    return onnx.parser.parse_function(f"""
        <domain: "{DOMAIN}", opset_import: ["": {OPSET}]>
        {OPERATOR} <num_heads> (queries, keys, values) => (attended) {{
            split = Constant <value = int64[4] {{0, 0, {heads}, {head_size}}}> ()
            merge = Constant <value = int64[3] {{0, 0, {heads * head_size}}}> ()
            scale32 = Constant <value = float {{{head_size**-0.5}}}> ()
            scale = CastLike (scale32, queries)
            scaled = Mul (queries, scale)
            q_split = Reshape (scaled, split)
            k_split = Reshape (keys, split)
            v_split = Reshape (values, split)
            q = Transpose <perm = [0, 2, 1, 3]> (q_split)
            k = Transpose <perm = [0, 2, 3, 1]> (k_split)
            v = Transpose <perm = [0, 2, 1, 3]> (v_split)
            scores = MatMul (q, k)
            shares = Softmax <axis = -1> (scores)
            mixed = MatMul (shares, v)
            by_token = Transpose <perm = [0, 2, 1, 3]> (mixed)
            attended = Reshape (by_token, merge)
        }}""")
