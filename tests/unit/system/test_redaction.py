"""What is taken for a secret, and what is not."""

import pytest

from tmfs.system import redaction
from tmfs.system.redaction import redact


@pytest.mark.parametrize(
    "text",
    [
        "export API_KEY=hunter2hunter2",
        "DB_PASSWORD='x hunter2' run",
        '{"client_secret": "hunter2"}',
        "curl -H 'Authorization: Basic hunter2' x",
        "curl -u me:hunter2 x",
        "psql postgres://me:hunter2@db/x",
        "login --password hunter2",
        "mysql -u root -phunter2",
        "GET /x?access_token=hunter2&y=1",
        "bad key sk-hunter2aaaaaaaaaaaaaaaa given",
        "ghp_hunter2aaaaaaaaaaaaaaaaaaaa",
        "-----BEGIN RSA PRIVATE KEY-----\nhunter2\n",
    ],
)
def test_secrets_are_redacted(text):
    assert "hunter2" not in redact(text) and "[redacted]" in redact(text)


@pytest.mark.parametrize(
    "text",
    [
        "sshpass -p {} ssh -p 22 host",
        "sshpass -v -p{} ssh host",
        "docker login -u me -p {} registry.example.org",
        "helm registry login example.org -p {}",
        "redis-cli -h db -a {} ping",
        "git clone https://me:{}@example.org/app",
    ],
)
@pytest.mark.parametrize("password", ["hunter2", "hun/ter+2", "hun@ter2"])
def test_only_the_password_is_masked(text, password):
    assert redact(text.format(password)) == text.format("[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        "fix the token parser",
        "if token == x:",
        "tokens: 12",
        "git push -u origin a:b",
        "docker login && docker run -p 80:80 app",
        "sshpass -e ssh -p 22 host",
        "curl http://localhost:4873/@scope/package",
        "curl http://[::1]:4873/@scope/package",
    ],
)
def test_other_text_is_left(text):
    assert redact(text) == text


def test_a_callers_secrets_are_known_for_its_request_only():
    environment = {
        "A_TOKEN": "shapeless",
        "B_TOKEN": "shapeless-longer",
        "C_TOKEN": "on",
        "EDITOR": "something",
    }
    text = "shapeless shapeless-longer on something"
    with redaction.knowing(redaction.secrets_in(environment)):
        assert redact(text) == "[redacted] [redacted] on something"
    assert redact(text) == text
