"""The multilingual help desk."""

import runpy
import shutil
import unicodedata
from pathlib import Path

import pytest

import graphflow
from examples.multilingual import agent
from graphflow.resources.translations import read_folder

FOLDER = Path(agent.__file__).parent


@pytest.mark.parametrize(
    ("locale", "question", "answer"),
    [
        (None, "Returns? Opening hours?", "We are open from 09:00 to 18:00. You can return an item within 14 days."),
        ("fr-CA", "Livraison ?", "La livraison est gratuite dès 50 EUR."),
        ("no", "Når er dere åpne?", "Vi har åpent fra 09:00 til 18:00."),
        ("de", "Hallo", "Ich helfe bei Öffnungszeiten, Rückgabe und Versand."),
        ("ja", "shipping", "Shipping is free from 50 EUR."),
    ],
)
async def test_it_answers_in_the_messages_language(locale, question, answer):
    result = await graphflow.run(
        agent.HelpDesk, {"text": question, "locale": locale}, config=agent.ShopConfig(greet=False)
    )
    assert result.text == answer


async def test_a_file_makes_it_another_shop_and_it_greets_once():
    async with graphflow.Runner(agent.HelpDesk, config=FOLDER / "zurich.yml") as runner:
        first, second = [await runner.run({"text": "Offen?", "locale": "de-CH"}, session="s") for _ in range(2)]
    assert second.text == "Wir haben von 09:00 bis 18:30 Uhr geöffnet."
    assert first.text == f"Grüezi und willkommen bei Papeterie Zürich! {second.text}"


def test_every_language_has_every_text():
    catalog = read_folder(FOLDER / "translations")
    assert [tag for tag, texts in catalog.items() if texts.keys() != catalog["en"].keys()] == ["de-ch"]


async def test_stems_match_however_their_file_spells_an_umlaut(tmp_path):
    german = shutil.copytree(FOLDER, tmp_path / "desk") / "translations/de.yml"
    german.write_bytes(unicodedata.normalize("NFD", german.read_bytes().decode()).encode())
    desk = runpy.run_path(str(tmp_path / "desk/agent.py"))["HelpDesk"]
    assert "18:00" in (await graphflow.run(desk, {"text": "Öffnungszeiten?", "locale": "de"})).text
