"""The optional marks on names and street addresses, with the real model."""

import shutil
import subprocess
import sys

import msgspec
import pytest

from bondgate_contracts.base.errors import Unavailable
from bondgate_contracts.base.limits import FINDINGS_PER_ITEM_MAX
from bondgate_contracts.bonds.policy import denied_detectors
from bondgate_policies.detectors import name_model, names
from support.commands import cli
from support.name_model import name_model as installed_model
from support.samples import policy, write_policy

FILLER = "The queue drains in order, and each worker takes one job at a time. "


@pytest.fixture(scope="module", autouse=True)
def _model():
    installed_model()


def marks(text):
    return [(each.kind, text[each.start : each.end]) for each in names.detect(text)]


@pytest.mark.parametrize(
    ("sentence", "name"),
    [
        ("{} asked for a refund.", "Maria Okafor"),
        ("Résumé 📞: the report by {} is late.", "Søren Lindqvist"),
        ("Ask {} about the outage.", "Anna van der Berg"),
        ("Ask {} about the outage.", "Mar\u200bia Okafor"),
        (FILLER * 40 + "{} signed it.", "Daniel Whitfield"),
    ],
    ids=range(5),
)
def test_a_name_is_marked(sentence, name):
    assert marks(sentence.format(name)) == [("person", name)]


def test_a_name_is_marked_wherever_a_window_ends():
    for padding in range(8, 14):
        assert marks(FILLER * 5 + "so " * padding + "said Maria Okafor.") == [("person", "Maria Okafor")]


@pytest.mark.parametrize(
    "address",
    [
        "12 Harbour Road, Leeds LS1 4AB",
        "4821 West 5th Avenue, Apt. 3, Dayton, OH 45402",
        "Lindenstraße 14, 10969 Berlin",
        "8 rue des Lilas, 69003 Lyon",
        "Via Garibaldi 27",
        "PO Box 1182",
    ],
)
def test_a_street_address_is_marked(address):
    assert marks(f"Send the parcel to {address} before noon.") == [("street_address", address)]


@pytest.mark.parametrize("text", ["", FILLER, "The office in Berlin has 3 racks.", "Set max_retries=5 in config.yaml."])
def test_other_text_is_not_marked(text):
    assert marks(text) == []


def test_marks_are_capped_and_never_deny():
    found = names.detect("Maria Okafor called. " * (FINDINGS_PER_ITEM_MAX + 5))
    assert len(found) == FINDINGS_PER_ITEM_MAX
    assert denied_detectors(found, policy(detect={"names": "flag"})) == []


def test_a_policy_cannot_deny_names():
    with pytest.raises(msgspec.ValidationError, match=r"deny.*detect\.names"):
        policy(detect={"names": "deny"})


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.strip()


@pytest.mark.home
def test_the_filter_loads_none_of_the_extra_by_default():
    code = "import sys, bondgate_workers.policy_filter.worker; print({'numpy', 'ctranslate2'} & set(sys.modules))"
    assert run_python(code) == "set()"


@pytest.mark.home
def test_marking_loads_no_client_of_the_hub():
    code = "from bondgate_policies.detectors import names; import sys; found = names.detect('Ask Maria Okafor.')"
    assert run_python(f"{code}; print(len(found), 'huggingface_hub' in sys.modules)") == "1 False"


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    with pytest.raises(Unavailable, match=r"pip install '\.\[names\]'"):
        names.detect("A text that no other test has.")
    ran = cli("install-names")
    assert (ran.code, "[names]" in ran.err) == (3, True)


def test_a_damaged_model_is_named(monkeypatch, tmp_path):
    for name in (name_model.CLASSIFIER_FILE, name_model.TOKENIZER_FILE):
        shutil.copy(installed_model() / name, tmp_path)
    monkeypatch.setenv(name_model.VARIABLE, str(tmp_path))
    with pytest.raises(Unavailable, match=r"does not load.*install-names"):
        names.detect("Another text that no other test has.")


def test_files_that_are_not_the_pinned_ones_install_nothing(monkeypatch, tmp_path):
    monkeypatch.setenv(name_model.VARIABLE, str(target := tmp_path / "model"))
    assert "lacks model.safetensors" in cli("install-names", "--from", tmp_path).err
    (tmp_path / "model.safetensors").write_text("other weights")
    ran = cli("install-names", "--from", tmp_path)
    assert (ran.code, "is not the file of" in ran.err, list(target.iterdir())) == (3, True, [])


def test_policy_check_marks_names_and_refuses_without_the_model(monkeypatch, tmp_path, opa_program):
    (notes := tmp_path / "notes.md").write_text("Ask Maria Okafor.")
    command = ["policy", "check", write_policy(tmp_path, detect={"names": "flag"}), "--candidate", notes]
    (verdict,) = cli(*command, "--json").ok.json["items"]
    assert (verdict["reasons"], [each["kind"] for each in verdict["findings"]]) == ([], ["person"])
    monkeypatch.setenv(name_model.VARIABLE, str(tmp_path / "nothing"))
    ran = cli(*command)
    assert (ran.code, "run `bondgate install-names`" in ran.err) == (3, True)
