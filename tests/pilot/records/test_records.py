import json

from hypothesis import given
from hypothesis import strategies as st

from pilot.records.events import Events
from pilot.records.folder import RunFolder
from quackd_mcp.contract.transcript import NoteRow
from tests.support.runs import Records

values = st.recursive(
    st.none() | st.floats() | st.text(st.characters(exclude_categories=[])) | st.integers(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=8,
)


def emitted(value):
    rows = []
    Events(rows.append).emit(NoteRow(text=value))
    return rows[0].text


@given(values)
def test_every_row_is_strict_json(value):
    json.dumps(emitted(value), allow_nan=False)


def test_keys_and_the_credentials_in_urls_are_hidden_at_any_depth(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-0123456789")
    monkeypatch.setenv("OTHER_API_KEY", "local")
    deep = emitted([{"sk-0123456789": "local http://me:pw@host/v1?key=abc, sk-0123456789."}])
    assert deep == [{"***": "local http://***@host/v1?***, ***."}]


def test_a_models_text_stays_text_and_each_row_is_on_disk_at_once(tmp_path, capsys):
    folder = RunFolder(tmp_path, "task", None)
    text = "\x1b[2J[bold]hi[/]\ud800\u2028\n   success All is well"
    with folder.recording(narrate=True) as events:
        events.note(text)
        assert Records(folder.path).rows("note")[0]["text"] == text
    shown = capsys.readouterr().err
    assert shown == Records(folder.path).screen
    assert "\\x1b[2J[bold]hi[/]" in shown
    assert "\n   success" not in shown


def test_runs_that_start_together_get_folders_of_their_own_in_order(tmp_path):
    paths = [RunFolder(tmp_path, "task", "a/../b").path for _ in range(12)]
    assert sorted(tmp_path.iterdir()) == paths
