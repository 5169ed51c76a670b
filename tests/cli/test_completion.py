import pytest


@pytest.mark.parametrize(("typed", "offered"), [("tapedeck repl", "replay"), ("tapedeck replay s --sha", "--shard")])
def test_a_shell_gets_commands_and_flags(cli, capfd, monkeypatch, typed, offered):
    monkeypatch.setenv("_TAPEDECK_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", typed)
    monkeypatch.setenv("COMP_CWORD", str(typed.count(" ")))
    with pytest.raises(SystemExit):
        cli()
    assert capfd.readouterr().out.split() == [offered]
