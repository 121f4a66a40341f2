import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from export.audit import Probe
from export.half import to_half

GRAPH = """
<ir_version: 10, opset_import: ["": 18]>
graph (float[N, 2] x) => (float[N, 2] y)
<float[2, 2] same = {1, 0, 0, 1}, float[2, 2] up = {1000, 0, 0, 1000},
 float[2, 2] down = {0.001, 0, 0, 0.001}>
{
    [before] a = MatMul (x, same)
    [grow] b = MatMul (a, up)
    [shrink] c = MatMul (b, down)
    [after] y = MatMul (c, same)
}"""


def test_the_audit_keeps_fp32_where_it_must_and_nowhere_else():
    model = onnx.shape_inference.infer_shapes(onnx.parser.parse_model(GRAPH))
    probe, inputs = Probe(model), {"x": np.array([[100, 1]], np.float32)}
    probe({"x": inputs["x"] / 100})
    assert not probe.overflowing
    probe(inputs)
    assert probe.overflowing == {"grow", "shrink"}

    with np.errstate(all="ignore"):
        assert not np.isfinite(ReferenceEvaluator(to_half(model, set())).run(None, inputs)[0]).all()
    audited = to_half(model, probe.overflowing)
    np.testing.assert_allclose(
        ReferenceEvaluator(audited).run(None, inputs)[0], inputs["x"], rtol=1e-3
    )
    assert sorted(weight.data_type for weight in audited.graph.initializer) == [
        1,
        1,
        onnx.TensorProto.FLOAT16,
    ]
