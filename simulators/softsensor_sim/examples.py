"""The commented configuration of each plant."""

from pathlib import Path

PACKAGE = Path(__file__).parent


def example_settings(plant: str) -> str:
    """The text of config/<plant>.yaml. A wheel carries that folder inside this package."""
    folder = PACKAGE / "config" if (PACKAGE / "config").is_dir() else PACKAGE.parents[1] / "config"
    return (folder / f"{plant}.yaml").read_text(encoding="utf-8")
