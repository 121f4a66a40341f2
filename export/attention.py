"""Attention in a form that every runner fuses.

ONNX Runtime has flash kernels for its own MultiHeadAttention operator only. TensorRT and OpenVINO
fuse the plain pattern. So the graph calls the first, and defines it as the second in a local
function, which a runner uses when it has no kernel of that name.
"""

import onnx

DOMAIN = "com.microsoft"
OPERATOR = "MultiHeadAttention"
# The first with FP16 quantisation scales.
OPSET = 19


def complete_attention(model: onnx.ModelProto, heads: int, head_size: int) -> None:
    """Define the operator, and give each use of it a key tensor of its own.

    TensorRT-RTX 1.7 crashes while compiling two attentions that read the same keys. So the second
    negates its queries and keys, which leaves their product as it is.
    """
    graph, keys_seen = model.graph, set()
    for index, node in reversed(list(enumerate(graph.node))):
        if node.op_type != OPERATOR:
            continue
        keys = node.input[1]
        for slot in (0, 1) if keys in keys_seen else ():
            negated = f"{node.name}_negated{slot}"
            graph.node.insert(
                index, onnx.helper.make_node("Neg", [node.input[slot]], [negated], negated)
            )
            graph.value_info.append(
                onnx.helper.make_tensor_value_info(negated, onnx.TensorProto.FLOAT, None)
            )
            node.input[slot] = negated
        keys_seen.add(keys)
    if keys_seen:
        model.functions.append(attention_function(heads, head_size))


def attention_function(heads: int, head_size: int) -> onnx.FunctionProto:
    """Q is scaled before the product and nothing precedes the softmax, so TensorRT fuses it."""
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
