import torch
from hypothesis import given
from hypothesis import strategies as st

from core.models.convolutions import UpsamplingConv
from export.rewrites import FoldedUpsampling, ShuffledUpsampling


@given(
    st.sampled_from([FoldedUpsampling, ShuffledUpsampling]), st.integers(1, 9), st.integers(1, 9)
)
def test_the_fold_is_exact_up_to_the_edges(fold, height, width):
    torch.manual_seed(0)
    original, grid = UpsamplingConv(5, 3).double(), torch.randn(2, 5, height, width).double()
    in_training = original(grid)
    torch.testing.assert_close(fold(original)(grid), original.eval()(grid))
    torch.testing.assert_close(in_training, original(grid))
