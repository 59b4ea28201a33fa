"""Finding secrets and keys in text."""

import base64
import json
import random
import string
from urllib.parse import quote

import pytest

from pitbird.tasks_lib.system.secrets import find_secret, holds_a_key, masked, secret_among
from tests.helpers import SECRET


@pytest.mark.parametrize("spelling", ["a/b+c=defg", r"a\/b+c=defg", "a/b%2Bc%3Ddefg", "a%2Fb%2Bc%3Ddefg"])
def test_a_header_is_known_to_hold_a_key_in_each_spelling(spelling):
    header = f"/v1?from=\udcff&key={spelling}"
    assert (holds_a_key(header, ["a/b+c=defg"]), holds_a_key(header, ["another-key", "key"])) == (True, False)


def random_values(count):
    dice = random.Random(0)
    alphabets = (string.ascii_letters + string.digits, "0123456789abcdef", string.ascii_lowercase + string.digits)
    return ["".join(dice.choices(alphabets[n % 3], k=dice.choice((32, 40, 64)))) for n in range(count)]


@pytest.mark.parametrize(
    "encoded",
    [
        str,
        lambda text: json.dumps({"stdout": f"first line\n{text}\n"}),
        lambda text: json.dumps(json.dumps({"out": json.dumps([f"a\t{text}"])})),
        lambda text: repr(f"a\n{text}".encode()),
        lambda text: quote(f"a\n{text}"),
    ],
)
def test_secrets_are_found_however_a_tool_encodes_them(encoded):
    forms = ("AWS_SECRET_ACCESS_KEY={}", "Authorization: Bearer {}", '{{"api_key": "{}"}}', "client_secret: '{}'")
    forms += ('api_key: str = "{}"', 'os.getenv("API_KEY", "{}")', 'env["API_KEY"] = "{}"', "run --api-key {} x")
    forms += ("-e DB_PASSWORD={}", "<apiKey>{}</apiKey>", "name: API_KEY\n  value: {}", "Cookie: sessionid={}")
    forms += ('\x1b[1m"api_key"\x1b[0m: \x1b[32m"{}"', "SECRET_KEY_BASE={}")
    for text, value in [(SECRET, SECRET), *((form.format(v), v) for form in forms for v in random_values(12))]:
        assert secret_among([{"role": "tool", "content": encoded(text)}], ()), text
        assert value not in masked(encoded(text))


@pytest.mark.parametrize(
    "text",
    [
        "api_key = settings.PAYMENTS_API_KEY",
        "secret = base64.b64decode(raw)",
        "private_key: Ed25519PrivateKey",
        "Authorization: Bearer YOUR_ACCESS_TOKEN_HERE",
        'api_key = "xxxxxxxxxxxxxxxxxxxxxxxx"',
        f'{{"next_page_token": "{random_values(1)[0]}"}}',
        f'{{"token": "0x{random_values(2)[1]}"}}',
        f"commit {random_values(2)[1]}",
    ],
)
def test_names_placeholders_and_cursors_are_no_secrets(text):
    assert find_secret(text) is None


def test_pictures_are_not_scanned_as_text_but_what_is_beside_them_is():
    dice = random.Random(0)
    for _ in range(20):
        # With what a rule would take for a key in the middle, as happens by chance in a large picture.
        data = "iVBORw0KGgo{}/AKIA{}/{}".format(
            "A" * 9, "Q7RT2ZL4MV8XW3BN", base64.b64encode(dice.randbytes(999)).decode()
        )
        assert find_secret(data[11:])
        parts = [{"image_url": {"url": f"data:image/png;base64,{data[11:]}"}}, {"source": {"data": data}}]
        assert secret_among(parts, ()) is secret_among(json.dumps(parts), ()) is None
    assert secret_among([*parts, f"![](data:image/png;base64,{data})\n{SECRET}"], ())
