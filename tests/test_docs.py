import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (DOCS / "python.md").read_text(), re.DOTALL)[1], {})
    printed = capsys.readouterr().out
    assert float(printed.split()[0]) < 0.1 and "'status': 'good'" in printed and printed.endswith("used\n")
