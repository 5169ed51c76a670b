from pathlib import Path

import certifi
import pytest

from tapedeck.builds.trusted_cas import ca_variables

VARIABLES = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"]


def certificate_file(name):
    Path(name).write_text(f"-----BEGIN CERTIFICATE-----\n{name}\n-----END CERTIFICATE-----\n")
    return Path(name)


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("variable", VARIABLES)
def test_a_variable_keeps_the_users_cas_and_gains_ours(variable, monkeypatch):
    monkeypatch.setenv(variable, str(certificate_file("company")))
    bundle = Path(ca_variables(certificate_file("ours"))[variable]).read_text()
    assert bundle == Path("ours").read_text() + Path("company").read_text()


def test_an_unset_variable_keeps_the_public_cas():
    public = Path(certifi.where()).read_text().partition("-----BEGIN CERTIFICATE-----")[2].partition("-----")[0]
    for file in ca_variables(certificate_file("ours")).values():
        assert public in Path(file).read_text()
