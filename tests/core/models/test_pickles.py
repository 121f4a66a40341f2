import os
import pickle

import pytest
import torch

from core.errors import StylepressError
from core.models.pickles import read_state_dict
from core.models.stytr2 import read_state

both_layouts = pytest.mark.parametrize("zipped", [True, False])


@both_layouts
def test_tensors_come_back_as_they_were_saved(tmp_path, zipped):
    state = torch.nn.Conv2d(3, 4, 3).state_dict()
    state["view"] = state["weight"][1:, 2].mT
    state["half"], state["scalar"] = state["bias"].half(), torch.tensor(2.0).double()
    torch.save(state, tmp_path / "a.pth", _use_new_zipfile_serialization=zipped)
    torch.testing.assert_close(read_state_dict(tmp_path / "a.pth"), state, rtol=0, atol=0)


@both_layouts
def test_code_in_a_file_is_not_run(tmp_path, zipped):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"weight": Trap()}, tmp_path / "a.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(pickle.UnpicklingError):
        read_state_dict(tmp_path / "a.pth")
    assert not (tmp_path / "ran").exists()


@both_layouts
@pytest.mark.parametrize("kept", [0, 20, 300, -4])
def test_a_download_cut_short_is_refused(tmp_path, zipped, kept):
    path = tmp_path / "a.pth"
    torch.save(torch.nn.Linear(8, 8).state_dict(), path, _use_new_zipfile_serialization=zipped)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(StylepressError, match="damaged"):
        read_state(path)
