"""input.where, in each way that it can be written."""

import pytest

from tests.helpers import counts, done, refused
from topiclib.core.errors import InputError
from topiclib.core.settings import Input
from topiclib.core.settings.loading import configure
from topiclib.ingest.formats.filters import Condition


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        (["=Q>0"], {"Q": (">0",)}),
        ([".Q=>0"], {"Q": (">0",)}),
        ([".Q>0"], {"Q": (">0",)}),
        ([".Unit Price >= 1,5"], {"Unit Price": (">=1,5",)}),
        ([".Q!=0"], {"Q": ("!=0",)}),
        (["=Q<=1,000.5"], {"Q": ("<=1,000.5",)}),
        (["=Q>0,P>0"], {"Q": (">0",), "P": (">0",)}),
        (["=[Q>0, P>0]"], {"Q": (">0",), "P": (">0",)}),
        (["=Q>0", "=C=Trinidad and Tobago,Fiji"], {"Q": (">0",), "C": ("Trinidad and Tobago", "Fiji")}),
        (["=Q>0 and Q<9"], {"Q": (">0", "<9")}),
        (["=0<Q<9"], {"Q": (">0", "<9")}),
        (["=Q>0,<9"], {"Q": (">0", "<9")}),
        ([".Q=>0 and <9"], {"Q": (">0", "<9")}),
        ([".Q>5", ".Q<9", ".Q>0"], {"Q": ("<9", ">0")}),
        ([".e=a", ".e=b, 1,2"], {"e": ("b", "1", "2")}),
        ([".a>b=c"], {"a>b": ("c",)}),
    ],
)
def test_pairs(pairs, expected):
    assert configure(pairs=[f"input.where{pair}" for pair in pairs]).input.where == expected


@pytest.mark.parametrize(
    "text",
    [
        " Q>5",
        " [Q > 5]",
        "\n    - Q>5",
        "\n    Q: '>5'",
        "\n    Q: >5",
        " {Q: >5}",
        "\n    Q:\n    - >5",
        "\n    - Q: >5",
    ],
)
def test_yaml(tmp_path, text):
    (tmp_path / "c.yaml").write_text(f"input:\n  where:{text}\n  log_format: >2-\n    a\n    b\n")
    options = configure(tmp_path / "c.yaml").input
    assert options.where == Input(where="Q>5").where == {"Q": (">5",)}
    assert options.log_format == ("a b",)


@pytest.mark.parametrize("text", ["Quantity", "Quantity>many", "day>=2025-03-01"])
def test_an_unreadable_condition_is_refused(text):
    with pytest.raises(InputError, match="Quantity>"):
        configure(pairs=[f"input.where={text}"])


@pytest.mark.parametrize(
    ("items", "kept", "dropped"),
    [
        ([">0"], ["1", "0,5", "1.234,5", "$2.50", "1e3", ".5"], ["0", "-1", "-1,200", "", "n/a", "nan"]),
        ([">=1,000", "<2 000"], ["1000", "1,999.5", "1 500"], ["999", "1.5", "2000"]),
        (["<1,5"], ["1.49", "1,4"], ["1.5", "14"]),
        (["!=0"], ["1", "", "x"], ["0", "0.0"]),
        (["!=France", "Spain"], ["Italy"], ["france", "Spain"]),
        (["!="], ["x"], [""]),
        (["<18"], ["<18", "17"], ["18-24"]),
        ([">50K", "a.b"], [">50k", "A.B"], ["60", "axb", ""]),
    ],
)
def test_conditions(items, kept, dropped):
    assert list(filter(Condition.parse("c", items).passes, kept + dropped)) == kept


def test_returns_are_left_out(tmp_path):
    table = tmp_path / "t.csv"
    table.write_text("day;user;item;Quantity\n2025-03-03;a;x;1.200\n2025-03-03;a;y;-1\n2025-03-03;a;z;0,5\n")
    done("ingest", table, "-w", tmp_path / "w", settings=["input.where=Quantity>0"])
    assert {page for _, _, page in counts(tmp_path / "w")} == {"x", "z"}
    assert "thousands" in refused("ingest", table, "-w", tmp_path / "v", settings=["input.where=Quantity>5"])
