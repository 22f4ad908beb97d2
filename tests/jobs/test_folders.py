"""What is sent of a folder, what an archive may write, and what a log hides."""

import io
import os
import tarfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restake.agent.jobs.reporter import Mask
from restake.client.support.archives import everything_in, pack, unpack
from restake.client.support.folders import to_send


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def sent(folder):
    return {str(path.relative_to(folder)) for path in to_send(folder) if not path.is_dir()}


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_a_folder_is_sent_as_git_sees_it_and_without_keys(tmp_path, monkeypatch, encoding, newline):
    project = tmp_path / "project"
    monkeypatch.setenv("RESTAKE_HOME", str(project / "profile"))
    kept = ["train.py", "keep.bin", "deep/one.tmp", "deep/données.txt", "deep/local"]
    left = ["a.bin", "a.tmp", "données/x", "local", "mine", "deep/two.tmp", "deep/own", ".ssh/id_rsa"]
    left += ["env/pyvenv.cfg", "profile/keystore.json", "profile/keys/k"]
    write(project, dict.fromkeys(kept + left, "") | {"deep/.gitignore": "own\n!one.tmp\n"})
    write(tmp_path, {".gitignore": "*.tmp\nscratch/\n", ".git/info/exclude": "mine\n", "scratch/try.py": ""})
    rules = "*.bin\n# Large.\n!keep.bin\ndonnées/\n/local"
    (project / ".gitignore").write_text(rules, encoding=encoding, newline=newline)
    assert sent(project) == {*kept, ".gitignore", "deep/.gitignore"}
    assert sent(tmp_path / "scratch") == {"try.py"}


def test_an_agents_token_and_a_markets_keys_stay_behind(tmp_path):
    kept = {"restake-agent/agent.toml", "market/restake.toml", "circuits/verifier.key"}
    keys = ["operator.key", "verifier.key", "verifier.key.new", "verifier.key.0a1B2c3D.old"]
    write(tmp_path, dict.fromkeys([*kept, "restake-agent/agent.token", *(f"market/{k}" for k in keys)], ""))
    assert sent(tmp_path) == kept


def test_what_is_included_goes_whole_and_takes_nothing_ignored_with_it(tmp_path):
    wanted = ["data/train/a.bin", "data/train/deep/b", "one.bin", "out/saved/step"]
    left = ["data/test/c", "data/d", "two.bin", "out/old", "data/train/.ssh/id_rsa"]
    write(tmp_path, dict.fromkeys(wanted + left, "") | {".gitignore": "data/\n*.bin"})
    include = [tmp_path / name for name in ("data/train", "one.bin", "out/saved")]
    files = [path for path in to_send(tmp_path, [tmp_path / "out"], include) if path.is_file()]
    assert [str(path.relative_to(tmp_path)) for path in files] == [".gitignore", *wanted]


def test_a_folder_comes_back_as_it_was(tmp_path):
    source, copy, archive = tmp_path / "source", tmp_path / "copy", io.BytesIO()
    write(source, {"step 9/wéights": "new", "run.sh": "x", "a/" + "n" * 200: ""})
    write(copy, {"step 9/wéights": "old", "mine": "stays"})
    (source / "empty").mkdir()
    (source / "run.sh").chmod(0o4755)
    os.utime(source / "run.sh", (1000, 1000))
    (source / "a/latest").symlink_to("../step 9")
    (source / "twin").hardlink_to(source / "run.sh")
    pack(source, everything_in(source), archive)
    assert unpack(io.BytesIO(archive.getvalue()), copy) == []
    assert [(copy / name).read_text() for name in ("a/latest/wéights", "twin", "mine")] == [
        "new",
        "x",
        "stays",
    ]
    found = (copy / "run.sh").stat()
    assert (found.st_mode & 0o4100, found.st_mtime, (copy / "empty").is_dir()) == (0o100, 1000, True)
    with pytest.raises(tarfile.TarError):
        unpack(io.BytesIO(archive.getvalue()[:1300]), copy)


def archive_of(entries):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        for name, kind, target in entries:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname, entry.size = kind, target, 3 * (kind == tarfile.REGTYPE)
            tar.addfile(entry, io.BytesIO(b"bad"))
    return io.BytesIO(archive.getvalue())


def test_an_archive_writes_and_points_nowhere_outside_its_folder(tmp_path):
    out, file, link = tmp_path / "out", tarfile.REGTYPE, tarfile.SYMTYPE
    write(tmp_path, {"private/key": "good", "out/mine": ""})
    (out / "way").symlink_to("../private")
    (out / "soft").symlink_to("../private/key")
    (out / "hard").hardlink_to(tmp_path / "private/key")
    left_out = [
        ("../private/key", file, ""),
        (str(tmp_path / "private/key"), file, ""),
        ("way/key", file, ""),
        ("way/new", tarfile.DIRTYPE, ""),
        ("twin", tarfile.LNKTYPE, "../private/key"),
        ("pipe", tarfile.FIFOTYPE, ""),
        ("up", link, ".."),
        ("far", link, str(tmp_path)),
        ("round", link, "here/.."),
        ("through", link, "way/key"),
    ]
    harmless = [("soft", file, ""), ("hard", file, ""), ("here", link, "."), ("up/private/key", file, "")]
    assert sorted(unpack(archive_of(left_out + harmless), out)) == sorted(name for name, *_ in left_out)
    assert [(path.name, path.read_text()) for path in (tmp_path / "private").iterdir()] == [("key", "good")]
    assert {path.name for path in tmp_path.iterdir()} == {"out", "private"}
    assert {path.name for path in out.iterdir()} == {"mine", "way", "soft", "hard", "here", "up"}


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(st.lists(st.text("ab", min_size=1, max_size=4), max_size=3), st.lists(st.text("ab.", max_size=5)))
def test_a_secret_is_hidden_however_the_log_is_cut(secrets, pieces):
    mask = Mask(secrets)
    shown = "".join(map(mask.feed, pieces)) + mask.feed("", is_last=True)
    assert shown == Mask(secrets).feed("".join(pieces), is_last=True)
    assert not any(secret in shown for secret in secrets)
    assert shown.count(".") == "".join(pieces).count(".")
