import pytest

from core.errors import StylepressError
from core.ratings import append_rating, read_ratings

SAVED_BY_SPREADSHEETS = [
    "content,style,output,rating\na,b,p/o.jpg,4.5\n",
    "\ufeffContent;Style;Output;Rating\r\na;b;p\\o.jpg;4,5\r\n;;;\r\n",
    'My ratings\n\nrating\tnote\toutput\tstyle\tcontent\n"4.5"\tnice\t p/o.jpg \tb\ta',
    "sep=,\ncontent,style,output,rating,,\na,b,p/o.jpg,4.5,,\na,b,not-rated-yet.jpg,,,\n",
]


@pytest.fixture
def file(tmp_path):
    (tmp_path / "p").mkdir()
    (tmp_path / "p/o.jpg").touch()
    return tmp_path / "ratings.csv"


@pytest.mark.parametrize("text", SAVED_BY_SPREADSHEETS)
def test_a_spreadsheets_file_is_read_and_added_to(file, text):
    file.write_bytes(text.encode())
    append_rating(file, "c", "d", "p/o.jpg", 2)
    picture = file.parent / "p/o.jpg"
    assert [tuple(vars(rating).values()) for rating in read_ratings(file)] == [
        ("a", "b", picture, 4.5),
        ("c", "d", picture, 2),
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a,b,p/o.jpg,6", "line 2: the rating is '6'"),
        ("a,b,p/o.jpg,nan", "rating is 'nan'"),
        ("a,b,x.jpg,3", "no picture 'x.jpg'"),
        ("a,b,p/o.jpg,4,5", "more cells"),
    ],
)
def test_a_bad_row_is_named(file, row, cause):
    file.write_text(f"content,style,output,rating\n{row}\n")
    with pytest.raises(StylepressError, match=cause):
        read_ratings(file)
