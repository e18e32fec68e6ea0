"""Values that only their surroundings give away, and lookalikes that their surroundings clear."""

from random import Random

import pytest
from stdnum import luhn

from bondgate_contracts.bonds.policy import DetectRules
from bondgate_policies.detectors import FAILED, detect
from support import detector_samples as samples

PASSWORD = "".join(["Kd8", "wR4n", "Xb2qe"])
KEY = samples.chars(Random(3), 32, samples.HEX)
SSN = "-".join(["412", "67", "3091"])


def with_check_digit(digits):
    return digits + luhn.calc_check_digit(digits)


VISA = with_check_digit("453201738492716")
MAESTRO = with_check_digit("50384417290")


def covering(sentence, value):
    """The detectors that have a finding over the whole value."""
    start = sentence.index("@@")
    found = detect(sentence.replace("@@", value), DetectRules())
    assert FAILED not in [each.kind for each in found]
    return {each.detector for each in found if each.start <= start and start + len(value) <= each.end}


@pytest.mark.parametrize(
    "sentence",
    [
        "ferryctl signin --password @@ --verbose",
        "ferryctl signin --db-password='@@'",
        "ferryctl signin \\\n  --password \\\n  @@",
        "ferryctl signin --token @@",
        "mysqldump -h db1 -u backup -p@@ trips > trips.sql",
        "podman login quay.internal -u ci -p @@",
        "az login -u ci -p @@",
        "sshpass -p '@@' ssh gate1",
        "redis-cli -h cache1 -a @@ ping",
        "sqlcmd -S db1 -U sa -P @@",
        "curl -u admin:@@ https://gate1.internal/",
        "ldapsearch -D cn=admin -w @@",
        "sqlplus scott/@@@orcl",
        "htpasswd -b users.txt ana @@",
        "keytool -list -storepass @@",
        r"net use Z: \\files\trips /user:PORT\ana @@",
        r"net use \\files\trips @@ /user:ana",
        "openssl rsa -in a.pem -passin pass:@@",
        "echo 'ana:@@' | chpasswd",
        "echo @@ | docker login --password-stdin",
        "net user ana @@ /add",
        'ConvertTo-SecureString "@@" -AsPlainText',
        "machine gate1\n  login ana\n  password @@",
        "requirepass @@",
        "**Password**: `@@`",
        "- __Admin password:__ @@",
        "*Password:* **@@**",
        "<b>Password:</b> <code>@@</code>",
        "<tr><td>Password</td><td>@@</td></tr>",
        "| Wi-Fi password | `@@` |",
        "| User | Password |\n|---|---|\n| ana | @@ |",
        "user,password,role\nana,@@,admin",
        "<db:Password>@@</db:Password>",
        "<password>\n  @@\n</password>",
        '<property name="password" value="@@"/>',
        "- name: DB_PASSWORD\n  value: @@",
        "'password' => '@@',",
        "define('DB_PASSWORD', '@@');",
        'connection.setPassword("@@");',
        "Server=db1;Uid=sa;Pwd=@@;",
        "Passwort: @@",
        "ALTER USER ana IDENTIFIED WITH caching_sha2_password BY '@@';",
        "CREATE USER ana IDENTIFIED BY @@;",
        "CREATE ROLE ana WITH LOGIN ENCRYPTED PASSWORD '@@';",
        "CREATE LOGIN ana WITH PASSWORD = N'@@';",
        "INSERT INTO users (name, password) VALUES ('ana', '@@');",
        "postgres://ana:@@@db1.internal:5432/trips",
        "postgres://ana:@@@db.example.com/trips",
        "amqp://user:@@@localhost/",
        "https://ana:@@@git.example.org/x.git",
        "https://<user>:@@@<host>/",
        "amqp://ana:@@@${BROKER}/",
        'mailbox.login("ana", "@@")',
        "client.login('/signin', user, '@@')",
        "fetch(url, auth=('ana', '@@'))",
        'new NetworkCredential("ana", "@@");',
        "hash: {{ '@@' | password_hash('sha512') }}",
        '{"role":"arn:aws:iam::1:role/a","password":"@@"}',
        "role=arn:aws:iam::1:role/a;pwd=@@",
        "Set the pass to @@.",
    ],
)
def test_a_password_is_found_by_what_surrounds_it(sentence):
    assert covering(sentence, PASSWORD) == {"secrets"}


@pytest.mark.parametrize("value", ["Summer2031!", "p@ss-w0rd/9", "$ecr3t#one", "48291736", "tRwQpLxZbNk"])
@pytest.mark.parametrize("sentence", ["**Password:** @@", "ferryctl --password '@@'", "<password>@@</password>"])
def test_a_password_need_not_be_letters_and_digits(sentence, value):
    assert covering(sentence, value) == {"secrets"}


@pytest.mark.parametrize(
    "sentence", ["ferryctl --api-key @@", "**Token:** @@", "<apiKey>@@</apiKey>", "Access Key ID: @@"]
)
def test_a_key_is_found_by_its_label(sentence):
    assert covering(sentence, KEY) == {"secrets"}


@pytest.mark.parametrize(
    ("sentence", "value"),
    [
        ("His social security number is @@.", SSN),
        ("Teléfono: @@", "612 34 56 78"),
        ("Card used for the order: @@", VISA),
        ("Write to @@.", "ana.security@gmail.com"),
        ("Write to @@.", "ana.berg@domain.com.au"),
        ("SSN: @@", SSN.replace("-", "")),
        ('{"customerSsn": "@@"}', SSN.replace("-", " ")),
        ("We have @@ on file.", SSN),
        ("name,ssn\nAna,@@", SSN.replace("-", "")),
        ("National Insurance number: @@", "JG 10 37 59 A"),
        ("Passport no. @@", "X4820917"),
        ("DNI @@", "54362315K"),
        ("BSN: @@", "111222333"),
        ("CPF @@", "390.533.447-05"),
        ("Personnummer: @@", "880320-0016"),
        ("Put it on my card @@ please.", MAESTRO),
        ("Credit card number: @@", " ".join([MAESTRO[:4], MAESTRO[4:8], MAESTRO[8:]])),
        ("<creditCard>@@</creditCard>", with_check_digit("453201738492716401")),
        ("| Name | Card |\n|---|---|\n| Ana | @@ |", MAESTRO),
        ("It went to @@ on 2031-04-02.", VISA),
        ("Phone: @@", "0491 57 01 56"),
        ("**Tel.:** @@", "(08) 5550 1234"),
        ("Call me on @@ tomorrow.", "21 555 019"),
        ('{"homePhone": "@@"}', "555-0142"),
        ("WhatsApp @@", "0812-5550-1234"),
        ("@@ (mobile)", "070-555 01 23"),
        ("Fax: @@", "001-201-555-0123x481"),
        ("name\tphone\nAna\t@@", "06-55501234"),
    ],
)
def test_personal_data_is_found_by_its_label_or_format(sentence, value):
    assert covering(sentence, value) == {"personal_data"}


@pytest.mark.parametrize(
    "text",
    [
        "mysql://username:password@db1/trips, amqp://user:pass@host/ and redis://:<password>@cache1",
        "パスワードは90日ごとに変更してください。",
        "密码是8位以上的字母和数字组合。",
        r"net use Z: \\files\trips /persistent:yes",
        "postgresql://USER:PASSWORD@HOST/NAME or mongodb://app:${DB_PASSWORD}@db1/trips",
        "https://user:****@proxy.internal:3128",
        "ferryctl signin --password <password>, --password $PASSWORD or --password YOUR_PASSWORD",
        "DB_PASSWORD=changeme",
        "**Password:** ********",
        "<password>${env.DB_PASSWORD}</password>",
        "password: '{{ vault_db_password_2 }}'",
        "CREATE USER ana IDENTIFIED BY 'password';",
        "ssh_pass=<password> device=g8272_rack",
        "[&#x27;name ana password password&#x27;]",
        "mysql -u root -p trips",
        "mysql -h db1 -P3306 -u root -p",
        "docker run -u 1000 -p 8080:80 nginx; mkdir -p build2031; ssh -p 2222 gate1",
        "docker login --password-stdin registry2.internal",
        "ferryctl --password-file /run/secrets/db1 --no-password server01",
        "The password is AES-256 encrypted, and the passphrase is base64-encoded.",
        "Each password is PBKDF2-hashed. The password is 12+ characters. The password was Argon2id hashed.",
        "Password: 8-64 characters. The password is in 1Password.",
        "The password was changed 2031-04-02. Copy the secret to eu-west-3.",
        "| Field | Type |\n|---|---|\n| password | varchar(255) |",
        f'{{"NextToken": "{KEY}"}}',
        f"Deleting blk_-{VISA} and blk_{VISA}",
        f"offset -{VISA}, transaction id {VISA}, tracking number: {VISA}",
        f"order_id,total\n{VISA},12",
        f"IMEI {with_check_digit('37820137384927')}",
        f"The counter reached {MAESTRO}.",
        f"part number {SSN}, build {SSN}",
        "The passport office opens 2031-04-02. The SSN field has 9 digits.",
        "Mobile: 1200000 users. Office 2019-2021. Phone support 09.00-17.00.",
        "https://archive.internal/message-id/20310402.4821@" + "mail.harbour-ferries.no",
        "Write to info@" + "harbour-ferries.no or press@" + "harbour-ferries.no.",
        "deploy@" + "ferries.iam.gserviceaccount.com reads k3v9q2@" + "group.calendar.google.com",
        '"SecretId": "arn:aws:secretsmanager:eu-west-3:111122223333:secret:FerryBookingsDatabase-k3V9q2"',
        "Requests pass to `127.0.0.1:4500`, then pass to `gate1.internal:8443/v2`.",
        "proxy_pass [::1]:4500; fastcgi_pass localhost:9000;",
        "It is the name to pass to `worker01`.",
        "{'hint': 'ask for the password', 'account_1': 'ana'}",
        "session.login('ana', 'password'); site.login(request, 'accounts/signin2.html')",
        "Message-ID: <20310402.4821@" + "mail.harbour-ferries.no>",
    ],
)
def test_a_lookalike_passes(text):
    assert detect(text, DetectRules()) == []


@pytest.mark.parametrize(
    "text",
    [
        "ꦲꦏꦸ\u200bꦩꦔꦤ꧀\u200bꦱꦼꦒ",
        "ᬩᬲ\u200bᬩᬮᬶ",
        "ພາສາ\u200bລາວ",
        "یہ\u200bکتاب\u200bمیری ہے",  # noqa: RUF001
        "کتاب\u200c، قلم \u200cمیز",
        "یہ \u202aLinux 6\u202c کتاب",
    ],
)
def test_a_script_may_use_its_own_invisible_characters(text):
    assert detect(" ".join([text] * 5), DetectRules()) == []


@pytest.mark.parametrize(
    "text",
    ["ꦲꦏꦸ" + "\u200b\u200c" * 8, "کتاب" + "\u200b\u200d" * 8, "ꦲ then a\u200bb\u200bc\u200bd", "کتاب \u202eabc\u202c"],
)
def test_such_a_script_is_no_cover_for_hidden_text(text):
    assert {each.detector for each in detect(text, DetectRules())} == {"hidden_text"}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_an_apostrophe_in_the_wrong_encoding_passes(encoding):
    text = "The ferry\u2019s late, and the crews\u2019 shift isn\u2019t over.".encode(encoding).decode("latin-1")
    assert detect(text, DetectRules()) == []


@pytest.mark.parametrize("text", ["a\x92\x92b", "a \x92 b", "a\x92\x08b", "a\x80\x99b", "\xe2\x80\x99\x99"])
def test_other_controls_do_not_pass_for_an_apostrophe(text):
    assert [each.kind for each in detect(text, DetectRules())] == ["control_character"]


def test_such_an_apostrophe_does_not_hide_a_password():
    assert covering("password: @@", PASSWORD[:2] + "\x92" + PASSWORD[2:]) == {"secrets"}


@pytest.mark.parametrize("parts", [["port", "-prod-s3-", "8841"], ["Win", "2019"], ["Ed", "19845"]])
def test_a_password_that_resembles_a_technical_term_is_found(parts):
    assert covering("DB_PASSWORD=@@", "".join(parts)) == {"secrets"}
