"""The packages and the font of Sandtower's image, as a block finds them."""

from tests.support.sandboxes import python

PACKAGES = """
import gc, os, sys
import pandas as pd
assert gc.isenabled(), "the import left garbage collection off"
assert len(os.listdir("/proc/self/task")) == 1, "the import started a thread"
assert not {"IPython", "scipy", "sklearn", "matplotlib", "requests"} & set(sys.modules)

import bs4, IPython, numpy.testing, requests, scipy.stats, sympy, tqdm
import statsmodels.formula.api as formulas
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier
pd.DataFrame({"x": [1, 2, 3, 4], "y": [2, 4, 6, 8]}).to_parquet("t.parquet")
table, iris = pd.read_parquet("t.parquet"), load_iris(return_X_y=True)
assert "tabular" in table.to_latex() and list(tqdm.trange(1, disable=True)) == [0]
print(table.to_markdown().splitlines()[0])
print(round(formulas.ols("y ~ x", table).fit().params["x"]), scipy.stats.norm.cdf(0))
print(DecisionTreeClassifier().fit(*iris).score(*iris), sympy.factor("x**2 - 1"))
print(bs4.BeautifulSoup("<p>text</p>", "html.parser").p.text)
"""

LABELS = """
import io, matplotlib.pyplot as plt, seaborn as sns

def pixels(label):
    figure, file = plt.Figure(figsize=(0.6, 0.3)), io.BytesIO()
    figure.text(0, 0.3, label, weight="bold")
    figure.savefig(file, format="rgba")
    return file.getvalue()

for choose in [
    lambda: None,
    sns.set_theme,
    lambda: plt.style.use("classic"),
    lambda: plt.rc("font", **{"sans-serif": ["SimHei"]}),
    *(lambda name=name: plt.rc("font", family=name)
      for name in ["Microsoft YaHei", "MS Gothic", "Arial Unicode MS", "宋体", "Comic Sans MS"]),
]:
    plt.rcdefaults()
    choose()
    # The box for a missing character is the same for all those of one script.
    labels = ["销", "售", "あ", "ん", "매", "출", "销 $x$", "售 $x$"]
    assert len(set(map(pixels, labels))) == len(labels)
plt.title("売上 $m^2$"), plt.xlabel("销售额")
for kind in ("pdf", "svg"):
    plt.savefig(io.BytesIO(), format=kind)
"""


async def test_the_packages_work_and_keep_out_of_each_others_way(sandbox):
    result = await python(sandbox, PACKAGES)
    assert result.output == "|    |   x |   y |\n2 0.5\n1.0 (x - 1)*(x + 1)\ntext\n"


async def test_chinese_japanese_and_korean_labels_are_drawn_whatever_font_is_asked_for(sandbox):
    result = await python(sandbox, LABELS)
    assert result.output.splitlines() == [
        "findfont: Font family 'Comic Sans MS' not found.",
        "findfont: Font family ['Comic Sans MS'] not found. Falling back to DejaVu Sans.",
    ]
