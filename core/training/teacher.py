"""Starting a model from a teacher of another preset."""

from core.models import Styler


def inherit(student: Styler, teacher: Styler) -> None:
    """Each part takes what weights fit from the teacher's first part of the same class."""
    for part in student.children():
        donor = next((other for other in teacher.children() if type(other) is type(part)), part)
        shapes = {name: weight.shape for name, weight in part.state_dict().items()}
        fitting = {k: v for k, v in donor.state_dict().items() if shapes.get(k) == v.shape}
        part.load_state_dict(fitting, strict=False)
