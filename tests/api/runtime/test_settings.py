import pytest

from restake import migrations
from restake.db import connect
from restake.primitives.config_files import add_to_toml
from restake.primitives.errors import InvalidError, UnavailableError
from restake_api.runtime.files import open_store
from restake_api.runtime.settings import load_settings
from restake_api.setup.new_market import create_market
from tests.refusals import refused


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("# Nothing else was copied.", "bad_settings", "is empty"),
        ("prot = 1", "bad_settings", "Did you mean port"),
        ('public_url = "https://["', "bad_settings", "not of the right form - at `public_url`"),
        ('public_url = "https://a/b?c#d"', "bad_settings", "not of the right form"),
        ('storage = "gs://bucket"', "bad_settings", "not of the right form - at `storage`"),
        ("port = " + "9" * 5000, "bad_file", "Cannot read"),
        ('dev = true\nhost = "0.0.0.0"', "bad_settings", "loopback only"),
        ("[terms]\npulse_s = 900", "bad_settings", "honest time goes unpaid"),
        ("[terms]\nstake_per_gpu = 1e-30", "bad_amount", "not an amount"),
    ],
    ids=range(9),
)
def test_bad_settings_name_their_fault(tmp_path, text, code, words):
    (file := tmp_path / "restake.toml").write_text(text)
    with refused(code, InvalidError, match=words):
        load_settings(file).market_terms()


def test_init_writes_private_files_once_and_they_read_as_windows_saves_them(tmp_path):
    made = create_market(tmp_path, {"public_url": "https://[::1]:8400/market"})
    assert 'Avoid "scarcity"' in (tmp_path / "restake.toml").read_text()
    file = tmp_path / "restake.toml"
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
    with refused("market_exists", InvalidError):
        create_market(tmp_path, {})
    clean = load_settings(file)
    file.write_text(file.read_text(), encoding="utf-16", newline="\r\n")
    assert load_settings(file) == clean
    assert (clean.operator, clean.database) == (made["operator"], str(tmp_path / "restake.db"))


def test_a_databases_password_stays_out_of_errors(tmp_path):
    with pytest.raises(UnavailableError) as refusal:
        migrations.upgrade(connect(f"postgresql://me:secret@/absent?host={tmp_path}&password=secret"))
    assert "secret" not in refusal.value.message


def test_added_settings_keep_the_operators_comments_and_values(tmp_path):
    text = "port = 1  # Behind the proxy.\n\n# Agreed in May.\n[terms]\nstake_per_gpu = 1.50\n"
    (file := tmp_path / "restake.toml").write_text(text)
    add_to_toml(file, {"port": 2, "akash": {"url": "https://akash.example"}})
    assert file.read_text().startswith(text)
    assert (load_settings(file).port, load_settings(file).akash.url) == (1, "https://akash.example")


@pytest.mark.parametrize(
    ("url", "flags", "is_kept"),
    [
        ("http://127.0.0.1:9", {}, True),
        ("http://127.0.0.1:9", {"port": 1}, False),
        ("https://a.example", {}, False),
    ],
)
def test_dev_keeps_only_a_public_url_on_this_host(tmp_path, url, flags, is_kept):
    (file := tmp_path / "restake.toml").write_text(f'public_url = "{url}"')
    assert load_settings(file, dev=True, **flags).public_url == (url if is_kept else None)


@pytest.mark.parametrize(
    ("text", "folder"),
    [
        ("port = 1", "restake-files"),
        ('database = "other.db"', "other-files"),
        ('database = "postgresql://me@host/name"', "restake-files"),
        ('storage = "big disk/files"', "big disk/files"),
    ],
)
def test_files_lie_beside_the_settings_in_a_private_folder(tmp_path, text, folder):
    (file := tmp_path / "restake.toml").write_text(text)
    open_store(load_settings(file)).put("jobs/1", b"kept")
    assert (tmp_path / folder / "jobs/1").read_bytes() == b"kept"
    assert (tmp_path / folder).stat().st_mode & 0o777 == 0o700
    assert load_settings(file, dev=True).storage_location == "restake-dev-files"


def test_another_database_moves_the_files_only_where_there_is_no_settings_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_settings(database="other.db").storage_location == "other-files"
    (tmp_path / "restake.toml").write_text('database = "own.db"')
    assert load_settings(database="other.db").storage_location == "own-files"
    monkeypatch.setenv("RESTAKE_STORAGE", "second")
    assert load_settings(database="other.db").storage_location == "second"
